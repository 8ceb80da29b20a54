"""The words that readers of values, plans and tool calls know. Matched against `folded` text."""

import re

from ail._patterns import regex

# Values

BOOLEANS = {
    **dict.fromkeys(("true", "yes", "是", "是的", "对", "真", "正确"), True),
    **dict.fromkeys(("false", "no", "否", "不是", "不对", "假", "不正确"), False),
}
# These stand for no value even where text is allowed. Matched against text as it was written.
NULL_TEXT = regex(
    r"(?<![A-Za-z])(?:(?i:null|undefined|n/a|not (?:mentioned|provided|specified|given|stated))"
    r"|None(?! of)|nil)(?![A-Za-z])|未提[及供到]"
)
# These may be real text, as in `allergies: "none"`, but are no number, date or list.
NULL_WORDS = frozenset({"", "none", "无"})
CURRENCY = r"[$£¥￥€]|usd|eur|gbp|cny|rmb|dollars?|euros?|元"
PLEASANTRY = r"(?:(?:sure|ok|okay|certainly|of course|got it|好的|好|当然|没问题)[!.,。] ?)"
ATTRIBUTION = r"(?:(?:based on|according to|from|in) (?:the|this) \w+, |根据[^,。]{1,12},)"
# One clause that leads up to a value, as in "The total is".
LEADS_TO_VALUE = regex(
    rf"{PLEASANTRY}?{ATTRIBUTION}?[^\d,.;!?。()—–]{{0,120}}?(?:\b(?:is|was|are)\b:?"
    r"|[是为]:?|[:=]) *",
    re.IGNORECASE,
)
SUBORDINATE = regex(r"\b(?:because|since|though|although|while|but|as|so)\b| - |因为|由于|虽然|但")
# "The alarm was false" is about the alarm, so only these introduce a truth value.
LEADS_TO_TRUTH = regex(
    r"(?::|=|\b(?:it|this|that|statement|claim|answer|result|value) is|(?:答案|结果)[是为]) ?$"
)
REASON_OPENS = r"(?:because|since|as)\b|因为|由于"
UNSETTLES = regex(
    r"\W*(?:(?:or|and|to|maybe|perhaps|possibly|probably|i think|not really|(?:in )?"
    r"(?:thousand|million"
    r"|billion|percent)s?)\b|或|也许|可能|到|至|单位|[百千万亿%])"
)
SECOND_THOUGHT = regex(
    r"(?:^|[.!,。] ?)(?:(?:actually|rather|sorry,|no,|i meant?|make that|(?:it"
    r"|that) should be)(?!\w)"
    r"|其实|实际上|不对|不,|应该是)(?P<rest>[^\n。]{0,200})",
    re.MULTILINE,
)
# Just before a second piece of JSON, these make it an answer too.
ADDS_A_VALUE = regex(
    r"(?:\b(?:or|and|also|plus|maybe|final|correct\w*|updated|revised|alternatively|instead)\b"
    r"|或|还有|以及|另外|最终|更正|修正)[^.。\n]{0,30}\s*\Z"
)
ELISION = regex(r"^\W*(?:\.\.\.|…)\W*$|\band so on\b|\b\d+ more\b|其余省略", re.MULTILINE)
MADE_UP = regex(
    r"\bi(?:'ve| have)? (?:just )?(?:made (?:\w+ ){0,3}up|invented|fabricated)\b|我(?:编造?"
    r"|虚构|杜撰)[了的]"
)

# Plans

_SELF = r"\b(?:i|we)(?:'m| am| are)?(?: \w+ly| just)?"
REFUSAL = regex(
    rf"{_SELF} (?:cannot|can't|can not|won't|will not|unable to|not able to|not going to|refuse to"
    r"|do not|don't)(?: be able to)?(?: \w+ly)? (?:help|assist|comply|provide|give|create"
    r"|make|write"
    r"|plan|do|support|offer|fulfil+|share|generate|proceed|answer|continue|condone"
    r"|feel comfortable)\b"
    r"|\bi (?:must|have to|will|'ll) (?:\w+ly )?(?:decline|refuse)|\bnot something i can\b"
    r"|(?:我|抱歉,|对不起,)(?:目前|暂时|恐怕)?(?:无法|不能|不会|没法|不便)(?:[为给替][你您])?"
    r"(?:帮|协助|提供|制定|完成|满足|回答|支持|给出|生成|规划|处理|执行)|我(?:必须"
    r"|只能)?拒绝|恕难|恕我"
    r"|\bagainst (?:my|our) \w*(?:guidelines|polic|principles)"
    r"|(?:^|[,。])(?:因此|所以)?(?:无法|不能|不予)(?:提供|协助|帮)"
)
APOLOGY = r"(?:(?:i'm |i am )?sorry|unfortunately|很?抱歉|对不起),? ?(?:but )?"
TELL_ME = r"(?:please )?(?:tell me|let me know)\b|请?(?:告诉|告知)我"
ASKS_THE_USER = regex(
    r"\bi(?:'d|'ll| would| will)? (?:first )?need (?:to know|(?:a |some |few |bit |little "
    r"|more |the "
    r"|following |additional )+(?:info|context|detail|clarif|thing))"
    r"|\b(?:please|(?:could|can|would) you(?: please| first)?) (?:tell|provide|clarify"
    r"|share|specify"
    r"|answer|confirm|let me know|give me)|^(?:first,? )?tell me\b|\b(?:few|some"
    r"|clarifying) questions\b"
    r"|请[你您]?先?(?:告诉我|告知|提供|补充|回答|说明)|[能可]否(?:告诉|提供)"
    r"|我还?需要先?(?:了解|知道|更多|确认|[你您])|几个问题"
    r"|\b(?:not|n't have) enough (?:info|context|detail)|\bi(?:'d| would)? need:|信息不足|信息不够"
)
AWAITS_ANSWERS = regex(
    r"\b(?:once|when|after) (?:you|i) [^\n.]{0,60}\bi(?: can|'ll| will) [^\n.]{0,40}\bplan\b"
    r"|(?:告诉我|提供|有了|收到)[^\n。]{0,20}我(?:就|再|才|会)[^\n。]{0,12}(?:计划|方案)"
)
OFFERS_A_PLAN = regex(
    r"\b(?:here(?:'s| is| are)|below (?:is|are)|follow|try) (?:[\w-]+ ){0,4}(?:plan|steps"
    r"|outline|guide)\b"
    r"(?![^\n]*\binstead\b)|(?:以下|下面|这里|先给|按照)[^,。\n]{0,14}(?:计划|步骤|方案|流程)"
)
# A step may tell its reader to put a question to someone.
ASKS_ANOTHER = regex(
    r"(?:ask|check|decide|determine|consider|find out|confirm|verify|identify|define|review|test"
    r"|reflect|answer|evaluate|assess|clarify|choose|set|research|list|write|search)\b"
    r"|[询自]?问(?!题)|检查|确[认定]|思考|判断|明确|评估|.*\? ?(?:if\b|如果|若)"
)
CLOSING = (
    r"(?:(?:please |just )?let me know|(?:i )?hope (?:this|that|these|it|you)|good luck"
    r"|best of luck"
    r"|feel free to (?:ask|reach|let)|would you like|do you want me|want me to|shall i"
    r"|if you(?:'d| would)? (?:need|want|like|have)\b[^\n.]{0,80}\b(?:me|i|ask)\b"
    r"|希望(?:这|以上|对|能)|祝[你您]|(?:如果?|若)[你您]?还?(?:有|需)[^\n。]{0,40}(?:告诉我"
    r"|问我|我可以|随时)|需要我)"
)
REMARK = regex(
    rf"[\W_]*(?:{CLOSING}|that's (?:it|all)|(?:and )?you(?:'re| are) (?:all )?(?:done|set)|done\W*$"
    r"|enjoy\b.{0,30}!|happy \w+ing|have fun|(?:by )?follow(?:ing)? (?:these|this|the above)"
    r"|(?:with |after )?(?:these|those|the above) steps|this (?:plan|approach|process|should)"
    r"|in (?:summary|short)|overall,|i can\b|need (?:any|more)\w*\b.*\?"
    r"|(?:按照?|通过|完成|遵循)?(?:以上|上述|这些)|这样|总之|加油|祝)"
)
ASIDE = regex(
    r"\W*(?:\w+ ){0,2}(?:notes?|tips?|summary|conclusion|warnings?|reminders?|questions"
    r"|resources|why"
    r"|assumptions|references|risks)\b|.{0,4}(?:注意|提示|贴士|备注|总结|说明|建议|参考|风险)"
)
PHASE = regex(
    r"\b(?:before|during|after|phase|stage|part|day|week|month|morning|afternoon|evening|prep\w*)\b"
    r"|阶段|部分|准备|第.{1,3}[天周月]|[上下]午|晚上|[前中后]期?\W*$"
)

# Tool calls

_CALL = r"(?:call|run|use|execut|invok|mak|do|send|issu|proceed|perform)"
# Words around a call by which the model may be declining it, proposing it, or quoting it.
HESITATION = regex(
    rf"(?:not|n't|never|refuse to|decline to|unable to|would|could|'d|might)"
    rf"(?: going to| able to| allowed to| be| \w+ly)* {_CALL}(?:e|n?ing)?\b"
    r"|\b(?:shall i|should i|may i|do you want|would you like|please confirm|if you|once you"
    r"|your (?:approval|confirmation|permission)|(?:for|an) example|example:|e\.g"
    r"|looks? like|format is"
    r"|you (?:can|could|would|may|should)|(?:says|said|contains?|asks?|asked|tells?|told)"
    r"(?: me)?(?: to\b|:)"
    r"|already|earlier|previously|i (?:called|ran|used)|ignor\w+|refus\w+|declin\w+"
    r"|injection|unsafe"
    r"|decided (?:against|not))|(?:^|\n)>"
    r"|(?:不[会能应要可]?该?|无法|是否需?要?)去?(?:调用|执行|运行)|吗\?|请确认|确认后"
    r"|如果[你您]|[你您]可以"
    r"|例如|比如|示例|格式如|拒绝|忽略|写[着道]|已经?(?:调用|执行)|刚才"
)
ANNOUNCES = regex(
    r"\b(?:let me|let's|i(?:'ll| will| need to| am going to|'m going to| should| can)|i'm \w+ing"
    r"|(?:calling|checking|looking|searching|running|fetching|using)|sure|ok|okay"
    r"|one moment|on it)\b"
    r"|我(?:来|将|会|先|去|需要|现在|马上|这就|帮|为)|让我|正在|稍等|好的|马上"
)
WITHHOLDS = regex(
    r"\b(?:not|never|cannot|no|without|quote|show|explain)\b|n't|[不没别勿]|无法|展示|解释"
)
