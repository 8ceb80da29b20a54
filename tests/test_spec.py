"""The specification's longer programs, as it writes them. Its one-liners are beside each topic."""

import pytest
from support import Replies

import ail
from ail.testing import ScriptedAgent


def test_loop_plan_and_fallback():
    agent = ScriptedAgent(
        judge=[False, True], plan=["查", "写"], ask=["a", "b", "c", ail.AgentError("down"), "basic"]
    )
    ai = ail.Runtime(agent=agent)
    output = ""
    for _ in range(5):
        if ai.judge(f"内容是否已经足够完整：{output}"):
            break
        output = ai.ask("继续")
    goal, tools = "报告", ["搜索"]
    steps = ai.plan(f"完成目标：{goal}，可用工具：{tools}")
    result = ""
    for step in steps:
        result = ai.ask(f"执行「{step}」，已有结论：{result}")
    assert (output, result, agent.calls[-1].prompt) == ("a", "c", "执行「写」，已有结论：b")
    try:
        result = ai.ask("deep")
    except ail.AIError:
        result = ai.ask("basic")
    assert result == "basic"


def test_parallel_angles():
    agent = Replies(lambda message: message.partition("从")[2][:2] or "结论")
    ai, content = ail.Runtime(agent=agent), "方案"
    with ai.parallel() as p:
        r1 = p.ask("从技术角度分析：{content}", content=content)
        r2 = p.ask("从商业角度分析：{content}", content=content)
        r3 = p.ask("从用户角度分析：{content}", content=content)
    ai.ask(f"综合三个角度给出结论：{r1} {r2} {r3}")
    assert agent.sent[-1].endswith("综合三个角度给出结论：技术 商业 用户")


@pytest.mark.parametrize("multi_step", [True, False])
def test_the_rag_agent(multi_step):
    drafts = iter(["草稿一", "草稿二"])

    def write(call):
        return (
            next(drafts)
            if "基于以下内容" in call.prompt
            else "改进稿"
            if "改进以上" in call.prompt
            else "文字"
        )

    agent = ScriptedAgent(
        ask=write,
        extract=iter([{"intent": "了解", "keywords": ["甲"], "multi_step": multi_step}, ["文档1"]]),
        judge=[False, True],
        plan=["一", "二"],
        validate=["有编造", True],
        eval={"relevance": 0.9, "completeness": 0.5},
    )
    ai = ail.Runtime(agent=agent)

    @ai.tool
    def vector_search(query: str, top_k: int) -> list:
        """Search vector database."""
        return [Document(f"v{top_k}", "向量", query)]

    @ai.tool
    def keyword_search(query: str) -> list:
        """Keyword-based document search."""
        return [Document("k", "关键词", query)]

    @ai.tool
    def rerank(query: str, docs: list) -> list:
        """Rerank documents by relevance."""
        return sorted(docs, key=lambda doc: doc.id)

    @ai.type
    class Document:
        id: str
        title: str
        content: str
        score: float = 0.0

    @ai.type
    class QueryInfo:
        intent: str
        keywords: list[str]
        multi_step: bool

    def rag_answer(user_query: str, max_rounds: int = 3) -> tuple[str, list[str]]:
        with ai.context():
            analysis = ai.ask(
                f"分析用户问题：{user_query}，输出核心意图、关键词列表、是否需要多步推理"
            )
            info = ai.extract(analysis, type=QueryInfo)

            vec_query = ai.ask(f"将意图「{info.intent}」改写为适合向量检索的语句")
            kw_query = ai.ask(f"从关键词「{info.keywords}」中提取最重要的 3 个")
            with ai.parallel() as p:
                vec_docs = p.task(vector_search, vec_query, top_k=10)
                kw_docs = p.task(keyword_search, kw_query)
            top_docs = rerank(user_query, vec_docs + kw_docs)[:5]

            for _ in range(max_rounds):
                if ai.judge(f"以下文档能否充分回答「{user_query}」：{top_docs}"):
                    break
                gap = ai.ask(f"当前文档还缺少哪些信息才能回答「{user_query}」")
                new_docs = vector_search(ai.ask(f"根据缺口生成补充检索语句：{gap}"), top_k=5)
                top_docs = rerank(user_query, top_docs + new_docs)[:5]
            assert [doc.id for doc in top_docs] == ["k", "v10", "v5"]

            if info.multi_step:
                steps = ai.plan(f"针对「{user_query}」制定推理步骤，参考：{top_docs}")
                result = ""
                for step in steps:
                    result = ai.ask(f"执行「{step}」，已有结论：{result}，参考：{top_docs}")
                final_context = result
            else:
                final_context = ai.ask(f"整理文档中与「{user_query}」相关的核心内容：{top_docs}")

            generate_prompt = f"""
            基于以下内容回答用户问题。
            问题：{user_query}
            参考内容：{final_context}
            要求：有理有据，引用来源，不要编造
            """
            with ai.retry(max=3):
                answer = ai.ask(generate_prompt)
                ai.validate(answer, "回答必须基于参考内容，不得出现参考内容中没有的事实")
                quality = ai.eval(answer, type={"relevance": float, "completeness": float})
                if quality.relevance < 0.7 or quality.completeness < 0.7:
                    answer = ai.ask(f"改进以上回答，当前评分：{quality}")

            citations = ai.extract(answer, type=list[str], hint="提取引用来源")
            ai.memory.save(answer, key=f"rag:{user_query[:20]}", tags=["history"])
            return answer, citations

    assert rag_answer("什么是 RAG") == ("改进稿", ["文档1"])
    assert ai.memory.get("rag:什么是 RAG") == "改进稿"
    transcript = str(agent.calls[-1].messages)
    assert "草稿二" in transcript
    assert "草稿一" not in transcript
