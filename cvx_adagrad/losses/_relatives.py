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
_SAMPLED = 100  # columns
_OTHER_UNIT = 1e8  # no return or price is this far from 1; a common factor only shifts the loss
_RUIN = 0.2  # a usual round in which even the best asset keeps less than this is no market's
_WALK = 20  # rounds, below which a random walk cannot be told from noise
_UNIT_ROOT = 30  # rounds times the Durbin-Watson ratio, for 99% of random walks


def check_relatives(R: Matrix) -> None:
    """Refuse a table of returns or of prices. Bets, with their zeros, and constant rates pass."""
    if 0 in R.shape:
        return
    returns = "If `R` holds returns, pass `1 + R`; for logarithmic ones, `np.exp(R)`."
    if (least := R.min()) < 0:
        raise _refusal(f"it has the negative entry {least:.3g}. {returns}")
    if _prices(R):
        raise _refusal(
            "it looks like cumulative prices: each row stays near the one before, rather than near "
            "1. Divide each row by the one before, as in `(R / R.shift()).dropna()`."
        )
    if 1 / _OTHER_UNIT < (best := np.median(densified(R.max(axis=1)))) < _RUIN:
        raise _refusal(f"it looks like returns: a usual row is at most {best:.3g}. {returns}")


def _refusal(cause: str) -> InputError:
    return InputError(f"`R` must hold price relatives, such as 1.02 for a gain of 2%, but {cause}")


def _prices(R: Matrix) -> bool:
    """Whether the usual column, of those that are positive and keep moving, behaves as a price."""
    rounds, sample = R.shape[0], R[:, :: -(-R.shape[1] // _SAMPLED)]
    if sp.issparse(sample):
        sample = sample[:, sample.count_nonzero(axis=0) == rounds].toarray()
    logs = np.log(sample[:, (sample > 0).all(axis=0)])
    logs = logs[:, np.count_nonzero(np.diff(logs, axis=0), axis=0) > 0.3 * rounds]
    if not logs.size:
        return False
    moves = np.diff(logs, axis=0)
    level, move = np.median(_rms(logs)), np.median(_rms(moves))
    # Far from 1, for the number of rounds, and steady there.
    if max(0.5, 4 / len(moves)) < level < np.log(_OTHER_UNIT) and move < min(level / 10, 0.3):
        return True
    # Or a random walk (Sargan and Bhargava, 1983) that strays further than a rate of interest.
    # Its successive moves are unrelated in sign. Noise about a trend gives -1/3, and a curve 1.
    if rounds < _WALK or not 0.01 < level < np.log(_OTHER_UNIT):
        return False
    durbin_watson = np.median((_rms(moves) / logs.std(axis=0)) ** 2)
    persistence = np.sign(moves[1:] * moves[:-1]).mean()
    return bool(durbin_watson < min(_UNIT_ROOT / rounds, 0.6) and -1 / 5 < persistence < 0.7)


def _rms(columns: Array) -> Array:
    return np.sqrt((columns**2).mean(axis=0))
