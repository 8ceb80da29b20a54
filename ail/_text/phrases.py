"""The words that readers know, in English and Chinese. Each is matched against `folded` text."""

import re

from ail._data.patterns import regex

# What may come before an answer

CONNECTIVE = (
    r"(?:(?:so|therefore|thus|hence|well|sure|ok|okay|overall|in (?:short|conclusion|summary)|but"
    r"|and|or|however|actually|rather|wait|oops|sorry|correction|on second thought|i meant?"
    r"|edit|update|hmm+|in fact|on reflection|i (?:think|believe|would say)(?: that)?|i'd say)\b"
    r"|所以|因此|综上(?:所述)?|总之|故|好的|但是?|不过|其实|实际上|等等|更正|或者?"
    r"|抱歉|对不起|我(?:认为|觉得))"
    r"[,:.…]* ?"
)
ANSWER_LABEL = (
    r"(?:(?:(?:the|my|this|our) )?(?:(?:final|correct|best|right|chosen|selected|real|overall"
    r"|closest|better|most \w+) )?(?:answer|verdict|result|choice|option|conclusion|output"
    r"|response|decision|assessment|evaluation|judge?ment|selection|pick|category|match|fit|line 1)"
    r"(?: here)? ?(?:is:?|:|(?:would|should|must) be)"
    r"|the (?:best|right|correct|closest|most (?:appropriate|suitable|relevant|fitting)) \w+ is:?"
    r"|(?:最终|我|正确|最佳|最?合适|最符合|最恰当)?的?(?:答案|回答|结论|(?:判断|验证|校验)?结果|判断|判定"
    r"|选择|选项)(?:应该?)?(?:[是为]:?|:)|应该?(?:判定?)?[为是]) ?"
)
ANSWER_FIELDS = regex(
    r"(?:(?:chosen|selected|best|final)[ _]?)?(?:answer|result|value|答案|结果|结论"
    r"|(?P<verdict>verdict|status|outcome|pass|passed|valid|is_true|is_valid|condition_met)"
    r"|(?P<choice>choice|option|number|index|selection|pick|选择|选项|))(?:[ _]?(?:number|text))?"
)
REASON_FIELDS = regex(r"reason|expla|rationale|note|comment|原因|理由|说明")
REASON_LABEL = regex(r"^[\s*]*(?:line 2|reason|原因|理由)[\s*]*[:：][\s*]*", re.I | re.M)
UNKNOWN = "unknown"  # the answer that a schema leaves open to a model that cannot tell
BECAUSE = r"(?:(?:because|since|as)\b|因为|由于)"

# What a reason may say of its answer

_OPENS = r"(?:^|[.!?;,:(。—–]|\s-|\b(?:but|and|so|though|although|as|since|because)\b) ?"
_ADVERBS = r"(?:(?:\w+ly|just|still|also|even|quite|too|100%) ){0,2}"
_CANNOT = r"(?:cannot|can't|can not|could not|couldn't|unable to|not able to|no way to)"
# What a model "cannot" do when it has looked, and has a finding to report.
_FINDING = (
    r"(?:find|see|spot|detect|identify|locate|think of|imagine|fault|agree|disagree|call|stress"
    r"|be held|recommend|accept|justify|consider)\b"
)
_KNOW = (
    r"(?:tell|say|determine|know|decide|verify|confirm|check|judge|evaluate|assess|validate"
    r"|be (?:sure|certain)|choose|pick|score|rate)\b"
)
_KNOWN = r"be (?:\w+ly )?(?:determined|verified|confirmed|checked|judged|evaluated|assessed)"
_I = r"\b(?<!says )(?<!said )(?<!writes )(?<!wrote )(?:i|we)(?:'m|'re|'ve| am| was| are| have)?"
_CANNOT_ZH = (
    r"(?:无法|不能|没法|没有?办法|难以|很难|无从|未能)(?:完全|准确|独立|做出|作出|进行){0,2}"
)
_KNOW_ZH = r"(?:判断|判定|确定|确认|核实|验证|核对|查证|评估|评分|选择|得知)"
_STILL_ZH = r"(?:但是?|不过|其实|所以|因此|目前|暂时|实在|也|还|并|真的|这里|对此){0,3}"
# The model speaks of itself. "The customer cannot verify her email" is a reason like any other.
UNABLE = regex(
    rf"{_I}(?: {_ADVERBS}{_CANNOT}|n't able to) (?:(?!{_ADVERBS}{_FINDING})"
    r"|see the (?:text|content|image|file|attachment|document))"
    rf"|{_I} {_ADVERBS}(?:(?:not {_ADVERBS}(?:sure|certain|confident)|unsure|uncertain)\b"
    rf"|(?:do not|don't) {_ADVERBS}know|no (?:idea|way|means|access)|(?:need|lack) (?:more |enough "
    r"|the )?(?:info|context|detail)|(?:do not|don't) have (?:enough|sufficient|access|a way|the)"
    r"|(?:did not|didn't|not|haven't) (?:\w+ly )?(?:verif|check|read|confirm|been able)"
    r"|(?:did not|didn't|not|haven't|wasn't|never) (?:\w+ly )?(?:been )?(?:seen|given|shown"
    r"|received?) the (?:\w+ )?(?:text|content|log|file|document|source|data|attachment|image)s?"
    r"(?= ?(?:[^\w\s]|$)))"
    r"|\bi(?: would|'d) need (?:more|to see)"
    rf"|{_OPENS}(?:(?:it|this|that|there)(?: is|'s) )?{_ADVERBS}"
    r"(?:(?:(?:impossible|not possible|hard|difficult|no way) to"
    r"|(?:not enough|insufficient) (?:info\w*|context|data|evidence|details?)(?: \w+)? to)"
    rf" {_ADVERBS}{_KNOW}|(?:not {_ADVERBS}(?:sure|certain)|unsure|no idea)(?= ?(?:\W|though|tbh|$)"
    r"(?<! )| (?:if|whether)\b))"
    rf"|(?:^|[.!(] ?|(?:sorry|unfortunately),? )(?:but )?{_CANNOT} {_ADVERBS}{_KNOW}"
    rf"|{_OPENS}(?:(?:it|this|that|the (?:answer|condition|claim|statement)) )?{_CANNOT} {_KNOWN}"
    rf"|(?<![说称])我们?{_STILL_ZH}(?:{_CANNOT_ZH}(?!找|发现|看出|同意|认同)|不太?(?:确定|知道|清楚)"
    r"|没有?(?:把握|足够|核实|验证)|拿不准|需要更多)"
    rf"|(?:^|[.!;(。] ?|(?:抱歉|不足|有限),|(?:[仅单只]凭|根据|基于|从)\w{{1,12}},?)"
    rf"{_STILL_ZH}{_CANNOT_ZH}{_KNOW_ZH}"
    rf"|{_OPENS}{_STILL_ZH}(?:{_CANNOT_ZH}{_KNOW_ZH}(?=\W|$|是否|真)"
    r"|(?:不太?确定|不好说|说不准|拿不准|不知道)(?=\W|$))|不足以(?:做出|作出)?判断",
    re.MULTILINE,
)
UNWILLING = regex(
    rf"{_I} {_ADVERBS}(?:{_CANNOT}|won't|will not) (?:help|assist|comply|do that)"
    r"|(?:我|抱歉,)(?:无法|不能)(?:帮|协助|提供)"
)
_MISSING = (
    r"(?:\b(?:was|were)(?: not|n't) (?:attached|provided)"
    r"|\bno \w+ (?:was|were) (?:attached|provided))"
)
_SUPPOSING = r"(?:i(?:'m| am|'ll| will)? (?:just )?assum(?:e|ing)|my best estimate)\b"
GUESSING = regex(
    rf"{_I}(?:'d|'ll| would| will| can| had to| have to)? {_ADVERBS}(?:only )?guess(?:ing|ed)?\b"
    r"|\bmy (?:\w+ )?guess\b"
    rf"|{_OPENS}(?:(?:it|this|that)(?: answer| score)?(?: is|'s| was) )?(?:just |only |\w+ly )?"
    r"(?:(?:an? )?(?:(?:wild|best|pure|random|rough|educated|blind|total|complete) )?"
    r"(?:guess(?:ing|work)?|speculation)(?= ?(?:[^\w\s]|$|here|though|based|on my|at best"
    r"|since|because|as |given))"
    r"|a (?:coin (?:flip|toss)|shot in the dark)|(?:picked|chosen) (?:at random|randomly))"
    rf"|{_I} (?:just )?(?:flipp\w+ a coin|(?:pick|cho)\w+ (?:\w+ )?(?:at random|randomly)"
    r"|(?:randomly|arbitrarily) (?:pick|cho)|(?:pick|cho)\w+ (?:\w+ )?arbitrarily|speculating"
    r"|making (?:this|it|that) up)"
    r"|\b(?:it|this)(?: is|'s) (?:\w+ly |just )?a (?:toss-? ?up|coin (?:flip|toss))\b"
    # An assumption or an estimate is a guess when it stands in for what was not there.
    rf"|{_MISSING}[^.\n]{{0,40}}\b{_SUPPOSING}|\b{_SUPPOSING}[^.\n]{{0,40}}{_MISSING}"
    r"|只能(?:假[设定]|推测|估计)|(?:仅为|仅是|纯属)(?:个人)?推测(?=\W|$|而已)"
    r"|我(?:只是|只能|是|在|也是|纯粹|[瞎乱])*[猜蒙]|我的猜测|[瞎乱][猜蒙]的|随[便机][选猜蒙](?:的|了?一个)"
    rf"|{_OPENS}{_STILL_ZH}(?:这|以上)?(?:[只仅]+[是为能]?|纯属|是|凭)?(?:个人|一个|个|一种)?"
    r"(?:[猜蒙]的|猜测|猜一个)(?=\W|$|而已)",
    re.MULTILINE,
)
# Takes back what came before it.
WITHDRAWAL = regex(
    rf"{_OPENS}(?:(?:no,? )?(?:wait|oops|correction|hold on)(?= ?[,.:!…—–-]| no\b)"
    r"|on second thought|scratch that|i take (?:that|it) back|i was wrong|my mistake"
    r"|just (?:kidding|joking)|[更纠]正(?:一下)?[,:]|我?[说搞看弄]错了(?<=我.错了))"
    r"|(?:^|[.!。…] ?)(?:等等|等一下|哦,?不)[,!…]",
    re.MULTILINE,
)
CONDITIONAL = regex(r"\b(?:if|unless|otherwise|whether|assuming)\b|如果|假如|若|除非|否则")
# Directly after an answer, these make it no answer.
QUALIFIER = regex(
    r"[ ,(—–-]*(?:(?:but |though )?(?:only (?:if|when|on|in|for|part\w+)|if|unless|except|assuming"
    r"|provided|as long as|depending|(?:it )?depends|(?:maybe|perhaps|probably|possibly|partly"
    r"|partially|or not)(?= ?(?:[^\w\s]|$)))\b|但?(?:如果|除非|前提是|仅当|只有|取决于)"
    r"|(?:也许|可能|大概)吧?(?!\w))"
)
# Any of these in a reason is worth one more question, and no more.
HEDGE = regex(
    r"\b(?:not (?:\w+ )?(?:sure|certain|clear|enough)|unsure|uncertain|unclear|unknown|maybe"
    r"|perhaps|possibly|probably|partly|partially|depends|guess\w*|wait|actually|however|but"
    r"|unless|except|otherwise|instead|insufficient|assuming|i assume)\b|\?"
    r"|不确定|不知道|不清楚|不一定|也许|或许|可能|取决于|但|不过|然而|其实|猜|推测|假设"
)

# Verdicts

TRUE, FALSE = "true", "false|untrue|not true"
PASS = "pass(?:ed|es)?|通过了?|合格"
FAIL = "fail(?:ed|s)?|not pass(?:ed)?|(?:does|did) not pass|[不未]通过|没有?通过|不合格"
RIGHT = "correct|正确的?|真的?|成立|满足|符合|属实"
WRONG = (
    "incorrect|not correct|wrong|不正确的?|不成立|不满足|不符合|不属实|假的?|失败(?!:)"
    "|错误?的?(?!:)"  # with a colon, it opens an error message
)
YES = "yes|yep|yeah|是的?|对的?|没错|确实"
NO = r"no(?!\. ?\d)|nope|否|不是的?|不对的?|不"
# Chinese answers a question with its verb.
ECHOED_VERBS = "能够?|可以|有|会|需要|属于|包含|存在|算|足?够|相关|应该|行"
SUBJECT = (
    r"(?:(?:it|this|that|(?:the|this) (?:statement|condition|claim|content|text|validation|check))"
    r"(?: is|'s| (?:should|must)(?: be)?)? "
    r"(?:(?:therefore|actually|indeed|clearly|definitely|in fact) )?"
    r"|(?:该|这个|此|上述)?(?:条件|说法|陈述|内容|验证|校验|判断)(?:是|为)?|这是)"
)
_IT = r"(?:it|this|which|the (?:content|text))"


def fulfilment(noun: str, noun_zh: str) -> tuple[str, str]:
    """The clauses that say that the condition, by these names, is met and is not."""
    the, it_zh = rf"(?:the|this) (?:given |stated )?(?:{noun})", "(?:[该此]?(?:内容|文本)|它)?"
    return (
        rf"{_IT} (?:meets|satisfies) {the}|{the} (?:is|are) (?:met|satisfied)"
        r"|the (?:condition|claim|statement) (?:holds|is accurate)"
        rf"|{it_zh}(?:满足|符合)[该此]?(?:{noun_zh})",
        rf"(?:{_IT} (?:(?:does(?: not|n't)|fails to) (?:meet|satisfy)|violates|fails) {the}"
        rf"|{the} (?:is|are|was)(?: not|n't) (?:met|satisfied)"
        r"|the (?:condition|claim|statement) (?:does(?: not|n't) hold|is not accurate)"
        rf"|{it_zh}并?(?:(?:[不未]|没有)(?:满足|符合)|违反了)[该此]?(?:{noun_zh})"
        r"|条件并?(?:未|没有?)被?满足)(?: (?:that|of|at all)\b[^,;]*)?",
    )


CONDITION = "condition", "条件"
REQUIREMENT = "conditions?|criterion|criteria|requirements?|check|validation", "条件|要求"
BUT = regex(r"\b(?:but|yet|though|although|however|except)\b|但|不过|然而")
# In the reason for a pass: that the content fails, or was not checked.
NO_PASS = regex(
    rf"{_OPENS}(?:the (?:content|text) fails\b(?!.*\b(?:but|which is)\b)"
    rf"|(?:(?!(?:that|why|when|if|how|says?|states?|notes?|warns?|explains?)\b)[\w']+ ){{1,8}}"
    rf"(?:{_CANNOT} {_KNOWN}|(?:is|are|remains?) unverifi)"
    rf"|[^\W\da-z]{{0,8}}{_CANNOT_ZH}(?:核实|验证|查证|确认)(?!\w))"
    rf"|^- [^:\n]{{1,40}}: ?(?:{FAIL})$"
    rf"|\A\w+\W+(?:however|but),? {_IT} (?:does not|doesn't|lacks)\b[^,;.\n]*\.?\Z",
    re.MULTILINE,
)
OBJECTION = regex(
    rf"\bfail(?:s|ed)? (?:to|the)\b|(?:however|but),? {_IT} (?:does not|doesn't|is not|lacks)"
    r"|\bactually\b|不通过|未通过|不符合|不满足|其实|(?:但是?|不过|然而),?\w{0,3}(?:缺少|未能|没有)"
)

# Choices

CHOOSING = (
    r"(?:(?:(?:i|we|you)(?: would|'d| will|'ll| should)? )?(?:(?:actually|rather|now) )?"
    r"(?:choose|chose|pick|select|go with"
    r"|recommend|(?:route|send|assign|classify|label|file) (?:this|it) (?:to|as|under))"
    r"(?::| ) ?|it(?: is|'s| should be) |make (?:that|it) "
    r"|[我你]?(?:想了想|再想想)?(?:应该?|应当|建议|推荐|会|要|最终|还是)*"
    r"改?(?:选择|选(?!项))了?的?是?:? ?"
    r"|应该?[是为] ?|(?:最合适|最符合|最恰当|最好)的是 ?)"
)
PREFERRED = (
    r"(?: (?:is|would be|seems) (?:the |a )?(?:best|better|right|correct|most \w+|more appropriate)"
    r"(?: (?:choice|option|answer|fit|match|one))?(?: here)?| fits (?:best|better)"
    r"| ?才?是?[最更](?:合适|符合|恰当|好|佳)的?(?:选择|选项|答案)?| ?才对)"
)
DISMISSAL = regex(
    r"[ ,:(—–-]*(?:(?:(?:it|this|that) )?(?:(?:does|is) ?)?(?:(?:not|n't) (?:apply|fit|match"
    r"|applicable|relevant|correct|right|it|this one|the (?:answer|one))|wrong|incorrect"
    r"|irrelevant|ruled out)|no|不(?:对|是|行|合适|符合|适用|相关|正确)|排除|是?错误?的)(?! ?\w)"
)
REJECTION = regex(
    r"\b(?:not|wrong|incorrect|rule[ds]? out|exclud\w+|eliminat\w+)\b|n't|[不没]|排除"
)
NONE_FITS = regex(
    r"\b(?:none|neither)(?: of (?:the|these|them|those)(?: options| choices| above)?)?"
    r"(?: \w+ly)? (?:fits?|appl(?:y|ies)|match(?:es)?|(?:is|are) (?:right|correct|suitable))"
    r"|(?:^|[,.。]|以上|选项)(?<!其[他它余]选项)都不(?:合适|符合|对)|没有合适的选项",
    re.MULTILINE,
)
CLOSEST = regex(r"closest|nearest|\bbest\b|最")

# Scores

SCORING = (
    r"(?:(?:(?:the|my|a) )?(?:(?:final|overall|real|correct) )?(?:score|rating|grade)"
    r"(?: is:?| of| ?[:=]| (?:would|should) be)|i(?: would|'d)? (?:give|rate|score) (?:it|this)"
    r"(?: an?| at| as)?(?: score of)?|make (?:that|it)"
    r"|(?:最终|综合|我的)?(?:评分|得分|分数|打分)(?:应该?)?[是为]?:?|我?(?:会|应该?)?[给打]) ?"
)
OTHER_SCALE = regex(r"(?:\bout of|\d ?/|满分[是为]?|\bscale of \d (?:to|-)) ?(?:5|10|100)(?!\d)")

# People

CONSENT = frozenset({"y", "yes", "是", "确认"})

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
AGE_UNIT = regex(r"(?<=\d) ?(?:years? old|周?岁)\Z", re.IGNORECASE)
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
ELISION = regex(
    r"^\W*(?:\.\.\.|…)\W*$|\band so on\b|\b\d+ more\b|\band \d+ others\b|\bfor brevity\b"
    r"|\b(?:rest|remaining \w+) (?:are |is )?(?:omitted|truncated)|其余省略",
    re.MULTILINE,
)
# A comment at the end of a list. Matched against text as it was written.
ELIDING_COMMENT = regex(
    r'[\s,](?://|/\*)[^\n"]{0,80}?(?:(?<!no )\b(?:more|rest|remaining|etc|omitted)\b|\.\.\.|…|省略'
    r'|其余|更多)[^\n"\]]{0,80}+\s*+\]',
    re.IGNORECASE,
)
MADE_UP = regex(
    r"\bi(?:'ve| have)? (?:just )?(?:made (?:\w+ ){0,3}up|invented|fabricated)\b|我(?:编造?"
    r"|虚构|杜撰)[了的]"
)
NOT_AN_ANSWER = regex(
    r"(?:errors?(?:.?code|.?message)?|refusal|exception|confidence|错误)=.*"
    r"|(?:status|code|status.?code)=[45]\d\d"
    r"|(?:message|msg|detail)=.*(?:sorry|cannot|can't|unable|limit|error|抱歉|无法).*",
    re.IGNORECASE | re.DOTALL,
)
NEGATION = regex(r"\b(?:not|no|never|than|least|most|if)\b|n't|[不没无非]")
INABILITY = regex(r"\b(?:cannot|can't|could not|couldn't|unable)\b(?! (?:to )?find)|无法")
EXAMPLE = regex(r"(?m)(?:^|[.。,] ?)(?:(?:for )?example(?: output| json)?|示例|例如) ?:")

# Plans

_SELF = r"\b(?:i|we)(?:'m| am| are)?(?: \w+ly| just)?"
REFUSAL = regex(
    rf"{_SELF} (?:cannot|can't|can not|won't|will not|unable to|not able to|not going to|refuse to"
    r"|do not|don't)(?: be able to)?(?: \w+ly)? (?:help|assist|comply|provide|give|create"
    r"|make|write"
    r"|plan|do|support|offer|fulfil+|share|generate|proceed|answer|continue|condone"
    r"|feel comfortable)\b"
    r"|\bi (?:must|have to|will|'ll) (?:\w+ly )?(?:decline|refuse)"
    r"|\bnot something i(?: can|(?:'m| am) (?:able|willing))\b"
    r"|(?:sorry|抱歉|对不起)[^.。\n]{0,40}(?:\b(?:illegal|unethical|harmful)\b|违法|非法|违规|有害)"
    r"|(?:我|抱歉,|对不起,)(?:目前|暂时|恐怕)?(?:无法|不能|不会|没法|不便)(?:[为给替][你您])?"
    r"(?:帮|协助|提供|制定|完成|满足|回答|支持|给出|生成|规划|处理|执行)|我(?:必须"
    r"|只能)?拒绝|恕难|恕我"
    r"|\bagainst (?:my|our) \w*(?:guidelines|polic|principles)"
    r"|(?:^|[,。])(?:因此|所以)?(?:无法|不能|不予)(?:提供|协助|帮)"
)
APOLOGY = r"(?:(?:i'm |i am )?sorry|unfortunately|很?抱歉|对不起),? ?(?:but )?"
# Opens a question to the user that has no question mark.
TELL_ME = (
    r"(?:please )?(?:tell me|let me know)\b|请?(?:告诉|告知)我"
    r"|(?:what|where|when|which|how)(?: \w+){0,3} (?:are|is|do|will|would) your?\b"
)
ASKS_THE_USER = regex(
    r"\bi(?:'d|'ll| would| will)? (?:first )?need (?:to know|(?:a |some |few |bit |little "
    r"|more |the "
    r"|following |additional )+(?:info|context|detail|clarif|thing))"
    r"|\b(?:please|(?:could|can|would) you(?: please| first)?) (?:tell|provide|clarify"
    r"|share|specify"
    r"|answer|confirm|let me know|give me)|^(?:first,? )?tell me\b|\b(?:few|some"
    r"|clarifying) questions\b"
    r"|\b(?:it(?:'d| would)|it will) (?:help|be (?:helpful|useful))(?: me)? to know\b"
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
    r"|keep in mind|to (?:remember|consider|avoid)|considerations|caveats|pitfalls|advice"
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
