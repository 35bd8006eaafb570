"""Tell price relatives from what is often passed for them: returns, and prices."""

import numpy as np
import scipy.sparse as sp

from .._arrays import Array, Matrix, densified
from ..errors import InputError

UNLISTED = (
    "Where a stock is not listed on a day, put 1, as `R.fillna(1)` does: its share is then held "
    "as cash. To keep money out of it, also cap its weight with a parameter that `callback` sets. "
    "Or drop such stocks, with `R.dropna(axis=1)`. A first row of NaN, from `shift`, is no day."
)
_SAMPLED = 100  # the most columns that the test for prices looks at
_OTHER_UNIT = 1e8  # data this far from 1 pass as rescaled relatives: a factor only shifts the loss
# If the median row's largest entry is below this, the data look like returns.
_LEAST_ROW_MAXIMUM = 0.2
_LEAST_WALK_ROUNDS = 20  # with fewer rounds, a random walk cannot be told from noise
_UNIT_ROOT = 30  # rounds times the Durbin-Watson ratio is below this for 99% of random walks


def check_relatives(R: Matrix) -> None:
    """Refuse a table of returns or of prices. Bets, with their zeros, and constant rates pass."""
    if 0 in R.shape:
        return
    returns = "If `R` holds returns, pass `1 + R`; for logarithmic ones, `np.exp(R)`."
    if (least := R.min()) < 0:
        raise _refusal(f"it has the negative entry {least:.3g}. {returns}")
    if _looks_like_prices(R):
        raise _refusal(
            "it looks like cumulative prices: each row stays near the one before, rather than near "
            "1. Divide each row by the one before, as in `(R / R.shift()).dropna()`."
        )
    if 1 / _OTHER_UNIT < (best := np.median(densified(R.max(axis=1)))) < _LEAST_ROW_MAXIMUM:
        raise _refusal(f"it looks like returns: a usual row is at most {best:.3g}. {returns}")


def _refusal(cause: str) -> InputError:
    return InputError(f"`R` must hold price relatives, such as 1.02 for a gain of 2%, but {cause}")


def _looks_like_prices(R: Matrix) -> bool:
    """Whether the median column looks like a price, among the positive ones that often change."""
    rounds, sample = R.shape[0], R[:, :: -(-R.shape[1] // _SAMPLED)]
    if sp.issparse(sample):
        sample = sample[:, sample.count_nonzero(axis=0) == rounds].toarray()
    logs = np.log(sample[:, (sample > 0).all(axis=0)])
    logs = logs[:, np.count_nonzero(np.diff(logs, axis=0), axis=0) > 0.3 * rounds]
    if not logs.size:
        return False
    moves = np.diff(logs, axis=0)
    level, move = np.median(_rms(logs)), np.median(_rms(moves))
    # Prices stay far from 1, in moves that are small relative to that distance. Few rounds need a
    # larger distance.
    if max(0.5, 4 / len(moves)) < level < np.log(_OTHER_UNIT) and move < min(level / 10, 0.3):
        return True
    # Or they follow a random walk (Sargan and Bhargava, 1983) that strays further than an interest
    # rate would. The mean sign of the product of successive moves is then about 0. It is -1/3 for
    # noise about a trend, and 1 for a smooth curve.
    if rounds < _LEAST_WALK_ROUNDS or not 0.01 < level < np.log(_OTHER_UNIT):
        return False
    durbin_watson = np.median((_rms(moves) / logs.std(axis=0)) ** 2)
    persistence = np.sign(moves[1:] * moves[:-1]).mean()
    return bool(durbin_watson < min(_UNIT_ROOT / rounds, 0.6) and -1 / 5 < persistence < 0.7)


def _rms(columns: Array) -> Array:
    return np.sqrt((columns**2).mean(axis=0))
