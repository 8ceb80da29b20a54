"""How `act` asks a model that is small, or has no native tools."""

from ail._data.wording import say
from ail._operations.base import OperationContext
from ail._operations.decision import decide
from ail._operations.next_step import NextStep
from ail._operations.pick import Pick
from ail._operations.queries import Answer
from ail._strategies.labels import weigh_labels
from ail._strategies.small_model.claims import Claim
from ail._strategies.small_model.evidence import chance_of, is_small_model
from ail._strategies.small_model.options import is_suggested
from ail._text.prompts import Text, sections
from ail._tools.actions import Intent, intent_of, read_answer
from ail._tools.tools import Tool, Toolbox

CLEAR = 0.75


async def choose_by_score(
    context: OperationContext, step: NextStep
) -> Answer[str | list[Intent]] | None:
    # A small model that is offered tools natively seldom calls one.
    if step.is_native and not await is_small_model(context):
        return None
    return Answer(await _choose(context, step.instruction, step.toolbox, step.log()))


async def _choose(
    context: OperationContext, task: Text, toolbox: Toolbox, log: str
) -> str | list[Intent]:
    """Three small questions in place of one large one: which tool, whether to use it, and how."""
    situation = sections(task=task.text, calls_so_far=log) if log else task.text
    summaries = [_summary(tool) for tool in toolbox.tools]
    pick = Pick(say("small_which_tool"), summaries, {"task": situation})
    index = (await decide(context.on_behalf_of(pick), pick.query())).value
    tool = toolbox.tools[index]
    if not await _is_needed(context, situation, summaries[index], bool(log)):
        # Left to itself, a small model writes on until it is cut off.
        brief = f"\n\n{say('small_be_brief')}" if await is_small_model(context) else ""
        request = context.request(situation + brief, "ask_role")
        return await context.read(request, lambda reply: read_answer(reply.text, toolbox))
    if not tool.spec.parameters.get("properties"):
        return [intent_of(tool.name, None, toolbox)]
    frame = sections(tool=tool.listing, task=situation, format=say("small_arguments_format"))
    request = context.request(frame, schema=tool.spec.parameters)
    return [
        await context.read(
            request, lambda reply: intent_of(tool.name, reply.text, toolbox, situation)
        )
    ]


def _summary(tool: Tool) -> str:
    return tool.description.partition("\n")[0] or tool.name.replace("_", " ")


async def _is_needed(
    context: OperationContext, situation: str, summary: str, has_called: bool
) -> bool:
    question = say("small_is_tool_next", task=situation, tool=summary)
    labels = await weigh_labels(context, question, ("Yes", "No"))
    if labels.chances and (max(labels.chances) >= 0.9 or not await is_small_model(context)):
        return labels.best == 0
    if has_called:
        return False
    if not 1 - CLEAR < (chance := await chance_of(context, Claim(summary, situation))) < CLEAR:
        return chance > 0.5
    return await is_suggested(context, say("small_which_tool", task="").strip(), situation, summary)
