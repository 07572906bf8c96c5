"""The suite's real data, from scikit-learn, River, models/ and the folder that ONNXTRAIN_THIRD_PARTY names."""

import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sklearn.datasets

Array = Any
Table = tuple[Array, Array]  # inputs and targets, a row for each example

MODELS = Path(__file__).parents[3] / "models"


def third_party(name: str) -> Path:
    return Path(os.environ["ONNXTRAIN_THIRD_PARTY"]) / "data" / name


def numbered(labels: Iterable[Any]) -> Array:
    return np.unique(list(labels), return_inverse=True)[1]


def last_is_label(frame: pd.DataFrame) -> Table:
    return pd.get_dummies(frame.iloc[:, :-1]).to_numpy(float), numbered(frame.iloc[:, -1])


def from_river(name: str, rows: int = 5000) -> Table:
    import river.datasets

    dataset = getattr(river.datasets, name)()
    records, targets = zip(*dataset.take(rows), strict=True)
    inputs = pd.DataFrame(records).select_dtypes("number").to_numpy(float)
    return inputs, np.array(targets, float) if dataset.task == river.datasets.base.REG else numbered(targets)


def adult(rows: int) -> Table:
    frame = pd.read_csv(third_party("adult-train.csv"), header=None, nrows=rows)
    return last_is_label(frame.drop(columns=13))  # the country, most of whose values are too rare to scale


def elec() -> Table:
    return last_is_label(pd.read_csv(third_party("elec.csv")))


def diabetes() -> Table:
    return sklearn.datasets.load_diabetes(return_X_y=True)


def cancer() -> Table:
    return sklearn.datasets.load_breast_cancer(return_X_y=True)


def first_target(name: str) -> Table:
    """Returns a River data set that has several targets, with the first alone."""
    import river.datasets

    records, targets = zip(*getattr(river.datasets, name)(), strict=True)
    first = pd.DataFrame(targets).iloc[:, 0]
    inputs = pd.get_dummies(pd.DataFrame(records)).to_numpy(float)
    return inputs, numbered(first) if first.dtype == bool else first.to_numpy(float)


def digits(file: str = "digits.csv") -> Table:
    pixels, labels = last_is_label(pd.read_csv(MODELS / file))
    return pixels / 16, labels


def mnist() -> Table:
    """Returns 5,000 digits at half their size, 14 by 14."""
    pixels, labels = last_is_label(pd.read_csv(third_party("mnist_5k.csv.gz"), header=None))
    return pixels.reshape(-1, 14, 2, 14, 2).mean((2, 4)) / 255, labels


def relabelled() -> Table:
    """Returns those digits in a random order. Halfway, four of the labels trade places for good."""
    pixels, labels = mnist()
    order = np.random.default_rng(0).permutation(len(labels))
    first, second = np.split(labels[order], 2)
    return pixels[order].reshape(len(order), -1), np.concatenate([first, np.where(second < 4, 3 - second, second)])


def lagged(series: Array, lags: int) -> Table:
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(series, float), lags + 1)
    return windows[:, :-1], windows[:, -1]


def temperatures(lags: int) -> Table:
    return lagged(pd.read_csv(third_party("daily-min-temperatures.csv"))["Temp"], lags)


def water_flow(lags: int) -> Table:
    return lagged(from_river("WaterFlow")[1], lags)


def brown(genre: str) -> list[str]:
    """Returns a genre's documents without their tags. The genres are a for news, j for science and p for romance."""
    with zipfile.ZipFile(third_party("brown.zip")) as archive:
        names = sorted(name for name in archive.namelist() if name.startswith(f"brown/c{genre}") and name[-1].isdigit())
        return [" ".join(word.rpartition("/")[0] for word in archive.read(name).decode().split()) for name in names]


def characters(length: int, rows: int) -> Table:
    """Returns pieces of the news, and for each place in them the next character."""
    alphabet = " abcdefghijklmnopqrstuvwxyz.,"
    text = np.array([alphabet.find(character) + 1 for character in " ".join(brown("a")).lower()])
    pieces = text[: rows * (length + 1)].reshape(rows, -1)
    return pieces[:, :-1], pieces[:, 1:]


def genres(checkpoint: str, length: int, documents: range, passages: int) -> Table:
    """Returns passages of three genres as tokens, so many from each of the numbered documents."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    rows, labels = [], []
    for label, genre in enumerate("ajp"):
        for document in brown(genre)[documents.start : documents.stop]:
            words = document.split()
            starts = np.linspace(0, len(words) - length, passages).astype(int)
            texts = [" ".join(words[start : start + length]) for start in starts]
            rows += tokenizer(texts, truncation=True, max_length=length)["input_ids"]
            labels += [label] * passages
    return np.array(rows), np.array(labels)
