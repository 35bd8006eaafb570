"""The public data sets, read from the folder that CVX_ADAGRAD_DATA names."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_files

MARKETS = ("nyse_o", "nyse_n", "tse", "sp500", "djia", "msci")


def folder(name):
    return Path(os.environ["CVX_ADAGRAD_DATA"], name)


def market(name):
    """Daily price relatives."""
    return pd.read_csv(folder("portfolio") / f"{name}.csv.gz").to_numpy()


def adult():
    """Features and labels, for training and for testing. Categories have a column each.

    Rare ones are left out. Some have one label only, so that no logistic fit would be the best.
    """
    names = (folder("classification") / f"adult_{part}.csv.gz" for part in ("train", "test"))
    train, test = map(pd.read_csv, names)
    table = pd.concat([train, test], ignore_index=True).drop(
        columns=["fnlwgt", "education", "native_country"]
    )
    labels = table.pop("income")
    features, cut = pd.get_dummies(table, drop_first=True).astype(float), len(train)
    features = features.loc[:, features.mean() > 0.01]
    return (features[:cut], labels[:cut]), (features[cut:], labels[cut:])


def rcv1():
    """Sparse features and labels, for training and for testing."""
    names = [folder("classification") / f"rcv1_sample_{p}.libsvm.gz" for p in ("train", "test")]
    parts = load_svmlight_files(names)
    return parts[:2], parts[2:]


def sms():
    """The same, with the last fifth for testing."""
    return split(*load_svmlight_files([folder("classification") / "sms_spam.libsvm.gz"]))


def split(A, y):
    at = len(y) * 4 // 5
    return (A[:at], y[:at]), (A[at:], y[at:])


def standardised(A):
    spread = np.std(A, axis=0)
    return (A - np.mean(A, axis=0)) / np.where(spread > 0, spread, 1.0)
