"""Fine-tune SmolLM2 with `Trainer`, on packed conversations of which only the assistant's turns are trained on.

    python examples/finetune_chat.py --out smol-sums
    python examples/finetune_chat.py --out smol-chat --data-files "chats/*.jsonl" --seq-len 2048 --steps 1000

Without --data-files, it trains on made-up conversations about sums.
"""

import argparse

from datasets import Dataset, load_dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments, default_data_collator

import corpora


def sums():
    chats = [
        [{"role": "user", "content": f"What is {a} + {b}?"}, {"role": "assistant", "content": f"That makes {a + b}."}]
        for a in range(20)
        for b in range(20)
    ]
    return Dataset.from_dict({"messages": chats})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", required=True, help="the folder for the model")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--data-files", help="your own conversations (default: made-up ones)")
    parser.add_argument("--messages-column", default="messages")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--seq-len", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=1)
    args = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    options = {"tokenizer": tokenizer, "messages_column": args.messages_column, "seq_len": args.seq_len}
    if args.data_files:
        blocks = load_dataset("corpora", "files", data_files=args.data_files, split="train", **options)
    else:
        blocks = corpora.pack(sums(), **options)
    print(corpora.ledger(blocks))
    blocks = blocks.train_test_split(test_size=0.02, seed=0)

    # `position_ids` keep a block's conversations apart, but only without a cache and without an attention mask.
    # `Trainer`'s own choice of collator would add a mask.
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32", use_cache=False)
    trainer = Trainer(
        model,
        TrainingArguments(
            args.out,
            max_steps=args.steps,
            per_device_train_batch_size=args.batch_size,
            per_device_eval_batch_size=args.batch_size,
            learning_rate=1e-4,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
        ),
        data_collator=default_data_collator,
        train_dataset=blocks["train"],
        eval_dataset=blocks["test"],
        processing_class=tokenizer,
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    print(f"held-out loss {before:.3f} before training, {trainer.evaluate()['eval_loss']:.3f} after")
    model.config.use_cache = True  # which generation needs to be quick
    trainer.save_model()


if __name__ == "__main__":
    main()
