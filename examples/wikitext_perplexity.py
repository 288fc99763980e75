"""A causal model's perplexity on the WikiText-2 test split, by the usual strided recipe.

    python examples/wikitext_perplexity.py --model openai-community/gpt2 --stride 512

The split's lines are joined with blank lines into one document. A window as long as the model's context moves over it
by `stride` tokens, and each token is scored once, in the first window that predicts it.
"""

import argparse
import math

import torch
from datasets import load_dataset
from tqdm import tqdm
from transformers import AutoModelForCausalLM


@torch.inference_mode()
def perplexity(model, ids, window, stride):
    """The perplexity of `ids`, and how many of them were scored."""
    loss, num_scored, done = 0.0, 0, 0
    for start in tqdm(range(0, max(len(ids) - window, 0) + stride, stride), unit="window"):
        inputs = ids[start : start + window].to(model.device)
        num_new = start + len(inputs) - max(done, start + 1)  # nothing predicts a window's first token
        logits = model(inputs[None], use_cache=False, logits_to_keep=num_new + 1).logits[0, :-1]
        targets = inputs[len(inputs) - num_new :]
        loss += torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum").item()
        num_scored, done = num_scored + num_new, start + len(inputs)
    return math.exp(loss / num_scored), num_scored


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--stride", type=int, default=512)
    parser.add_argument("--data-dir", help="a folder that holds wiki.test.raw (default: the Hub)")
    parser.add_argument("--max-tokens", type=int, help="score only the start of the split")
    args = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(args.model).to("cuda" if torch.cuda.is_available() else "cpu")
    window = model.config.max_position_embeddings
    if not 0 < args.stride <= window:
        parser.error(f"--stride must be between 1 and the model's context, {window}")
    test = load_dataset(
        "corpora",
        "wikitext-2-raw-v1",
        split="test",
        splits="test",
        join="\n\n",
        tokenizer=args.model,
        data_dir=args.data_dir,
    )
    ids = test.with_format("torch")[0]["input_ids"][: args.max_tokens]
    result, num_scored = perplexity(model, ids, window, args.stride)
    print(f"perplexity {result:.2f} over {num_scored:,} tokens")


if __name__ == "__main__":
    main()
