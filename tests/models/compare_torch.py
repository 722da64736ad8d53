#!/usr/bin/env python3
"""Check the backend of torch.compile against eager PyTorch, and time both and Inductor.

Needs torch, torchvision, transformers, onnx, onnxscript, and the package `graft`, installed.
"""

import argparse
import time
from statistics import median

import torch
import torchvision
import transformers
from torch.testing import assert_close


def strictly(model, **options):
    return torch.compile(model, backend="graft", options={"fallback": False}, **options)


def small():
    return torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.BatchNorm1d(4), torch.nn.GELU())


@torch.no_grad()
def check_weights_and_sizes():
    first, second, x = small().eval(), small().eval(), torch.randn(3, 8)
    compiled = strictly(first)
    for change in (
        lambda: None,
        lambda: first[0].weight[1, 1].add_(1),
        lambda: first[0].bias.data.mul_(2),
        lambda: first[1].running_mean.add_(1),
        lambda: first.load_state_dict(small().state_dict()),
    ):
        change()
        assert_close(compiled(x), first(x))
    assert_close(strictly(second)(x), second(x))
    for rows in (5, 17, 1):
        x = torch.randn(rows, 8)
        assert_close(compiled(x), first(x))

    def mixed(x, scale):
        return x.T * scale + x.size(0), x.sum(1) > 0, x.bfloat16(), x.size(0) * 2

    for rows, scale in (2, 3), (5, 4), (6, 5):
        x = torch.randn(rows, 8)
        assert_close(strictly(mixed)(x, scale), mixed(x, scale))


def check_what_stays_in_pytorch():
    model, x = small(), torch.randn(3, 8)
    torch.compile(model, backend="graft")(x).sum().backward()
    assert model[0].weight.grad is not None
    with torch.no_grad():
        torch.compile(model, backend="graft")(x)
        assert model[1].num_batches_tracked == 2
        doubled = 2 * x
        torch.compile(lambda x: x.mul_(2) + 1, backend="graft")(x)
        assert_close(x, doubled)


@torch.inference_mode()
def race(name, model, x, rounds):
    def median_ms(run):
        times = []
        for _ in range(12):
            start = time.perf_counter()
            run(x)
            times.append(time.perf_counter() - start)
        return 1e3 * median(times[2:])

    start, ours = time.perf_counter(), strictly(model)
    actual, expected = ours(x)[0], model(x)[0]
    seconds = time.perf_counter() - start
    assert_close(actual, expected, rtol=0, atol=1e-4 * expected.abs().max())
    runs = [ours, model, torch.compile(model)]
    times = [[median_ms(run) for run in runs] for _ in range(rounds)]
    eager, inductor = (median(one[i] / one[0] for one in times) for i in (1, 2))
    print(f"{name}: first call {seconds:.0f} s, then {median(one[0] for one in times):.1f} ms;")
    print(f"  {eager:.2f}x eager, {inductor:.2f}x Inductor", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="0 only checks")
    rounds = parser.parse_args().rounds
    torch.manual_seed(0)
    check_weights_and_sizes()
    check_what_stays_in_pytorch()
    if rounds:
        race("ResNet-50", torchvision.models.resnet50().eval(), torch.randn(1, 3, 224, 224), rounds)
        bert = transformers.BertModel(transformers.BertConfig()).eval()
        race("BERT-base", bert, torch.randint(30000, (1, 128)), rounds)


if __name__ == "__main__":
    main()
