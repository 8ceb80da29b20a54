"""`LocalAgent` beside plain transformers, over four turns after a long first message."""

import time

import torch
import transformers

import ail

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "Reply in one short sentence."
QUESTIONS = [
    f"What is the capital of {country}?" for country in ("France", "Italy", "Japan", "Peru")
]


def with_transformers(tokenizer, model, questions: list[str]) -> None:
    chat = [{"role": "system", "content": SYSTEM}]
    for question in questions:
        chat.append({"role": "user", "content": question})
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        written = model.generate(**inputs, max_new_tokens=100, do_sample=False)[
            0, inputs.input_ids.shape[1] :
        ]
        chat.append(
            {"role": "assistant", "content": tokenizer.decode(written, skip_special_tokens=True)}
        )


def with_ail(ai: ail.Runtime, questions: list[str]) -> None:
    chat = ai.conversation(SYSTEM)
    for question in questions:
        chat.ask(question)


def seconds(run, *arguments) -> float:
    started = time.process_time()
    run(*arguments)
    return time.process_time() - started


ai = ail.Runtime(ail.agents.LocalAgent(MODEL))
plain = (
    transformers.AutoTokenizer.from_pretrained(MODEL),
    transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32),
)
with_ail(ai, QUESTIONS[1:2])
with_transformers(*plain, QUESTIONS[1:2])
for lines in (0, 10, 100):
    notes = "".join(f"Shelf {lines + n} has maps.\n" for n in range(lines))
    questions = [notes + QUESTIONS[0], *QUESTIONS[1:]]
    print(
        f"{lines} lines first: ail {seconds(with_ail, ai, questions):.1f} s, "
        f"transformers {seconds(with_transformers, *plain, questions):.1f} s"
    )
