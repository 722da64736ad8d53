"""Time a language model's prompt and reply beside ONNX Runtime, onnxruntime-genai and llama.cpp.

FOLDER is what onnxruntime-genai's builder wrote. Each runtime has a process of its own in each
round, and decodes greedily after the same random prompt. Figures are medians of the rounds, and a
ratio is the median of each round's.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
PEERS = ["onnxruntime", "genai", "llama.cpp"]


def greedy(step, prompt):
    ids, length = prompt[None], len(prompt)
    while True:
        logits = step({"input_ids": ids, "attention_mask": np.ones((1, length), np.int64)})
        ids, length = logits[:, -1:].argmax(-1), length + 1
        yield int(ids[0, 0])


def open_session(module, args):
    options = module.SessionOptions()
    options.intra_op_num_threads = args.threads
    return module.InferenceSession(str(args.folder / "model.onnx"), options)


def plain_loop(module, args):
    session = open_session(module, args)
    config = json.loads((args.folder / "genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, config["num_key_value_heads"], 0, config["head_size"]), np.float32)
    pasts = [arg.name for arg in session.get_inputs() if "past" in arg.name]
    names = ["logits", *(name.replace("past_key_values", "present") for name in pasts)]

    def reply(prompt):
        cache = dict.fromkeys(pasts, empty)

        def step(feeds):
            logits, *present = session.run(names, feeds | cache)
            cache.update(zip(pasts, present, strict=True))
            return logits

        return greedy(step, prompt)

    return reply


def with_state(args):
    session = open_session(__import__("graft"), args)

    def reply(prompt):
        state = session.new_state(capacity=args.prompt + args.reply)
        yield from greedy(lambda feeds: state.run(feeds)[0], prompt)

    return reply


def with_genai(args):
    genai = __import__("onnxruntime_genai")
    config = genai.Config(str(args.folder))
    options = {"session_options": {"intra_op_num_threads": args.threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model, total = genai.Model(config), args.prompt + args.reply

    def reply(prompt):
        params = genai.GeneratorParams(model)
        params.set_search_options(do_sample=False, min_length=total, max_length=total + 1)
        generator = genai.Generator(model, params)
        generator.append_tokens(prompt.astype(np.int32))
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return reply


RUNTIMES = {
    "onnxruntime": lambda args: plain_loop(__import__("onnxruntime"), args),
    "genai": with_genai,
    "graft loop": lambda args: plain_loop(__import__("graft"), args),
    "graft state": with_state,
}


def measure_llama(args):
    def rate(*sizes):
        words = ["llama-bench", "-m", args.gguf, "-t", args.threads, "-r", 2, "-o", "json", *sizes]
        done = subprocess.run(list(map(str, words)), check=True, capture_output=True)
        return max(json.loads(done.stdout)[0]["samples_ts"])

    reply = rate("-p", 0, "-n", args.reply, "-d", args.prompt)
    return {"prompt": rate("-p", args.prompt, "-n", 0), "reply": reply}


def measure(runtime, args):
    if runtime == "llama.cpp":
        return measure_llama(args)
    prompt = np.random.default_rng(0).integers(100, 20000, args.prompt)
    start = time.perf_counter()
    reply = RUNTIMES[runtime](args)
    next(reply(prompt))
    result = {"first token": time.perf_counter() - start, "prompt": 0, "reply": 0}
    for _ in range(2):
        start, tokens = time.perf_counter(), reply(prompt)
        result["tokens"] = [next(tokens)]
        first = time.perf_counter()
        result["tokens"] += [next(tokens) for _ in range(args.reply - 1)]
        result["reply"] = max(result["reply"], (args.reply - 1) / (time.perf_counter() - first))
        result["prompt"] = max(result["prompt"], args.prompt / (first - start))
        del tokens
    result["MB"] = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return result


def bandwidth(threads):
    """Return the GB/s at which that many threads read 1 GB."""
    parts = np.ones((threads, 2**27 // threads), np.uint64)
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(9):
            start = time.perf_counter()
            list(pool.map(np.max, parts))
            times.append(time.perf_counter() - start)
    return parts.nbytes / min(times) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompt", type=int, default=256)
    parser.add_argument("--reply", type=int, default=96)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--gguf", help="the same model for llama-bench, which is on the PATH")
    parser.add_argument("--only", nargs="+", choices=list(RUNTIMES), default=list(RUNTIMES))
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    results = {name: [] for name in args.only + ["llama.cpp"] * bool(args.gguf)}
    for _ in range(args.rounds):
        for runtime, rounds in results.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                rounds.append(pool.submit(measure, runtime, args).result())

    first = results[args.only[0]][0]["tokens"]
    for runtime, rounds in results.items():
        figures = [f"{k} {median(r[k] for r in rounds):.4g}" for k in rounds[0] if k != "tokens"]
        if tokens := rounds[0].get("tokens"):
            same = np.cumprod(np.equal(tokens, first)).sum()
            figures.append(f"{same} tokens as the first's")
        print(f"{runtime:12}", ", ".join(figures))
    for ours in results.keys() - PEERS:
        for peer in filter(results.get, PEERS):
            pairs = list(zip(results[ours], results[peer], strict=True))
            ratios = (median(a[k] / b[k] for a, b in pairs) for k in ("prompt", "reply"))
            print("{} over {}: prompt {:.2f}x, reply {:.2f}x".format(ours, peer, *ratios))
    print(f"memory is read at {bandwidth(args.threads):.0f} GB/s")


if __name__ == "__main__":
    main()
