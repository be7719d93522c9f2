"""scikit-learn's handwritten digits, by E. Alpaydin: 8 by 8 pixels, 0 to 16."""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch.utils.data import TensorDataset

HELD_OUT = 540


def training_and_test_sets():
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    parts = train_test_split(
        range(len(labels)), test_size=HELD_OUT, stratify=digits.target, random_state=0
    )
    return [TensorDataset(images[rows], labels[rows]) for rows in parts]
