"""Writes sampling.json: the probabilities that transformers' logits processors give each token."""

import json
from pathlib import Path

import torch
from transformers import (
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

# Temperature, top-k, top-p and penalty. A temperature of zero is greedy.
SETTINGS = [
    (0.0, 0, 1.0, 1.0),
    (0.0, 0, 1.0, 1.8),
    (1.0, 0, 1.0, 1.0),
    (0.6, 0, 1.0, 1.3),
    (1.0, 1, 1.0, 1.0),
    (1.5, 5, 1.0, 1.0),
    (2.0, 7, 1.0, 1.0),
    (2.0, 100, 1.0, 0.7),
    (1.0, 0, 0.01, 1.0),
    (0.5, 0, 0.9, 1.0),
    (2.0, 0, 0.9, 1.0),
    (1.2, 6, 0.8, 1.5),
]
# The same and min-p.
WITH_MIN_P = [(1.0, 0, 1.0, 1.0, 0.2), (2.0, 0, 1.0, 1.3, 0.4), (1.5, 9, 0.9, 1.0, 0.3), (1.0, 0, 1.0, 1.0, 1.0)]


def main() -> None:
    torch.manual_seed(0)
    logits = (1.5 * torch.randn(1, 24)).round(decimals=2)
    order = logits[0].argsort(descending=True).tolist()
    logits[0, order[7]] = logits[0, order[6]]  # a tie at the edge of a top-k of 7
    seen = [order[0], order[2], order[0], order[-5]]
    ids = torch.tensor([seen])
    cases = []
    for temperature, top_k, top_p, penalty, min_p in [(*row, 0.0) for row in SETTINGS] + WITH_MIN_P:
        scores = RepetitionPenaltyLogitsProcessor(penalty)(ids, logits.clone())
        scores = TemperatureLogitsWarper(temperature)(ids, scores) if temperature else TopKLogitsWarper(1)(ids, scores)
        if top_k:
            scores = TopKLogitsWarper(top_k)(ids, scores)
        if top_p < 1:
            scores = TopPLogitsWarper(top_p)(ids, scores)
        scores = MinPLogitsWarper(min_p)(ids, scores)
        sampling = {"Temperature": temperature, "TopK": top_k, "TopP": top_p, "MinP": min_p, "Penalty": penalty}
        cases.append({"Sampling": sampling, "Probabilities": [float(f"{p:.5g}") for p in scores[0].softmax(0)]})
    fixture = {"Logits": [round(logit, 2) for logit in logits[0].tolist()], "Seen": seen, "Cases": cases}
    Path(__file__).with_name("sampling.json").write_text(json.dumps(fixture) + "\n")


if __name__ == "__main__":
    main()
