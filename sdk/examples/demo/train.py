#!/usr/bin/env python3
"""Train the demo's shape classifier on pictures that this script draws.

Writes shapes.onnx, labels.txt and sample.png beside itself. Needs torch, onnx, numpy and pillow.
"""

import math
import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

SIDE = 32
STEPS, BATCH = 600, 64
LABELS = ["circle", "triangle", "square", "star", "cross"]

# Each outline as corners: (fraction of a turn, distance from the centre).
OUTLINES = {
    "circle": [(i / 48, 0.9) for i in range(48)],
    "triangle": [(i / 3, 1.0) for i in range(3)],
    "square": [(i / 4, 1.0) for i in range(4)],
    "star": [(i / 10, 0.45 if i % 2 else 1.0) for i in range(10)],
    "cross": [
        (arm / 4 + turn, distance)
        for arm in range(4)
        for turn, distance in [(-0.04, 1.0), (0.04, 1.0), (0.125, 0.35)]
    ],
}


def draw(label: str, side: int) -> Image.Image:
    """Draw the shape with a random size, place, angle and pair of colours."""
    dark = tuple(random.randint(0, 110) for _ in range(3))
    light = tuple(random.randint(145, 255) for _ in range(3))
    paper, ink = random.sample([dark, light], 2)
    canvas = 4 * side
    radius = canvas * random.uniform(0.28, 0.48)
    x, y = (random.uniform(radius, canvas - radius) for _ in range(2))
    start = random.random()
    corners = [
        (
            x + radius * distance * math.cos(math.tau * (start + turn)),
            y + radius * distance * math.sin(math.tau * (start + turn)),
        )
        for turn, distance in OUTLINES[label]
    ]
    picture = Image.new("RGB", (canvas, canvas), paper)
    ImageDraw.Draw(picture).polygon(corners, fill=ink)
    return picture.reduce(4)


def draw_batch(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    classes = random.choices(range(len(LABELS)), k=count)
    pixels = np.stack([np.asarray(draw(LABELS[index], SIDE)) for index in classes])
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    return images + 0.03 * torch.randn_like(images), torch.tensor(classes)


def make_network() -> nn.Sequential:
    layers = []
    for before, after, stride in [(3, 16, 2), (16, 24, 1), (24, 32, 2), (32, 48, 2)]:
        convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, len(LABELS)))


def train(network: nn.Sequential) -> None:
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=STEPS)
    for _ in range(STEPS):
        images, classes = draw_batch(BATCH)
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images), classes).backward()
        optimizer.step()
        schedule.step()


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = make_network()
    train(network)
    network.append(nn.Softmax(dim=1)).eval()

    images, classes = draw_batch(2000)
    accuracy = (network(images).argmax(1) == classes).float().mean()
    print(f"accuracy on {len(classes)} new pictures: {accuracy:.1%}")

    folder = Path(__file__).parent
    # The exporter would fold the batch norms itself, and leave the demo nothing to show.
    torch.onnx.export(
        network,
        (images[:1],),
        folder / "shapes.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )
    (folder / "labels.txt").write_text("\n".join(LABELS) + "\n")
    draw("star", 4 * SIDE).save(folder / "sample.png", optimize=True)


if __name__ == "__main__":
    main()
