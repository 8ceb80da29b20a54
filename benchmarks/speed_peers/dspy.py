from functools import cached_property

import dspy
import workloads as w

dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)


class Peer:
    def __init__(self, url):
        self.lm = dspy.LM(
            f"openai/{w.MODEL}", "chat", api_base=url, api_key=w.KEY, cache=False, engine="lm15"
        )

    adapter = cached_property(lambda self: dspy.JSONAdapter(use_native_function_calling=True))
    reader = cached_property(
        lambda self: dspy.Predict("text -> intent: str, keywords: list[str], multi_step: bool")
    )
    agent = cached_property(lambda self: dspy.ReAct("question -> result", tools=[w.add]))

    @cached_property
    def streaming(self):
        async def write():
            return dspy.Prediction(story=await self.lm.acall(w.STREAM))

        return dspy.streamify(write, include_final_prediction_in_output_stream=False)

    @cached_property
    def local(self):
        from dspy.utils import DummyLM

        module = dspy.Predict("question -> answer")
        module.set_lm(DummyLM({"hello": {"answer": w.ANSWER}}))
        return module

    async def ask(self):
        return (await self.lm.acall(w.ASK))[0]

    def ask_sync(self):
        return self.lm(w.ASK)[0]

    async def run(self, module, **inputs):
        with dspy.context(lm=self.lm, adapter=self.adapter):
            return await module.acall(**inputs)

    async def extract(self):
        return (await self.run(self.reader, text=w.EXTRACT)).toDict()

    async def tool(self):
        return (await self.run(self.agent, question=w.TOOL)).result

    async def stream(self):
        return [
            c.choices[0].delta.content or ""
            async for c in self.streaming()
            if not isinstance(c, dspy.Prediction)
        ]

    async def in_process(self):
        return (await self.local.acall(question=w.ASK)).answer

    def in_process_sync(self):
        return self.local(question=w.ASK).answer
