"""The words that readers know, in English and Chinese. Each is matched against `folded` text."""

import re

from ail._patterns import regex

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
    r"|(?:did not|didn't|not|haven't) (?:\w+ly )?(?:verif|check|read|confirm|been able))"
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
GUESSING = regex(
    rf"{_I}(?:'d|'ll| would| will| can| had to| have to)? {_ADVERBS}(?:only )?guess(?:ing|ed)?\b"
    r"|\bmy (?:\w+ )?guess\b"
    rf"|{_OPENS}(?:(?:it|this|that)(?: answer| score)?(?: is|'s| was) )?(?:just |only |\w+ly )?"
    r"(?:(?:an? )?(?:(?:wild|best|pure|random|rough|educated|blind|total|complete) )?"
    r"(?:guess(?:ing|work)?|speculation)(?= ?(?:[^\w\s]|$|here|though|based|on my|at best"
    r"|since|because|as |given))"
    r"|a (?:coin (?:flip|toss)|shot in the dark)|(?:picked|chosen) (?:at random|randomly))"
    rf"|{_I} (?:just )?(?:flipp\w+ a coin|(?:pick|cho)\w+ (?:\w+ )?(?:at random|randomly)"
    r"|randomly (?:pick|cho)|speculating)"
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
    r"|unless|except|otherwise|instead|insufficient)\b|\?"
    r"|不确定|不知道|不清楚|不一定|也许|或许|可能|取决于|但|不过|然而|其实|猜"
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

# Prose, plans and tool calls

DECLINING = regex(
    r"\b(?:cannot|can't|can not|could not|couldn't|unable to|won't|will not) (?:be )?(?:\w+ly )?"
    r"(?:tell|say|determine|know|decide|answer|verify|judge|choose|help|assist|comply|evaluate)"
    r"|\bi need more (?:info|context|detail)"
    r"|(?:无法|不能)(?:确定|判断|回答|帮|协助)|我需要更多"
)
DOUBT = regex(
    r"\b(?:not (?:\w+ )?(?:sure|certain|clear|enough)|unsure|uncertain|unclear|unknown|maybe"
    r"|perhaps|possibly|probably|partly|partially|depends|no idea|don't know|do not know"
    r"|impossible to|hard to|wait|actually|however|but|unless|except|otherwise|instead"
    r"|on second thought|correction|i meant|just (?:kidding|joking))\b"
    r"|, (?:only )?if\b|\band no\W*$"
    rf"|不确定|不知道|不清楚|不一定|也许|或许|可能|取决于|但|不过|等等|其实|{DECLINING.pattern}"
)
# Narrower than DOUBT, for text in which an explanation is welcome.
RETRACTION = regex(
    r"(?:^|[.!,。]) ?"
    r"(?:(?:wait|actually|oops|on second thought|correction)\b|等等|其实|不对|更正)",
    re.MULTILINE,
)
LEAD_IN = (
    r"(?:(?:so|therefore|thus|well|sure|ok|okay|所以|因此),? ?)?"
    r"(?:(?:(?:the|my|this) )?(?:(?:final|correct|best|right|chosen|selected) )?"
    r"(?:answer|verdict|result|choice|option|conclusion|output|response|line 1)"
    r" ?(?:is:?|:|would be)"
    r"|(?:最终|我的|正确)?(?:答案|回答|结论|结果|判断|选择)(?:是|为)?:?)? ?"
)
ABOUT_ITSELF = regex(r"i\b|sorry|unfortunately|我|很?抱歉|对不起")
NOT_AN_ANSWER = regex(
    r"(?:errors?(?:.?code|.?message)?|refusal|exception|confidence|错误)=.*"
    r"|(?:status|code|status.?code)=[45]\d\d"
    r"|(?:message|msg|detail)=.*(?:sorry|cannot|can't|unable|limit|error|抱歉|无法).*",
    re.IGNORECASE | re.DOTALL,
)
NEGATION = regex(r"\b(?:not|no|never|than|least|most|if)\b|n't|[不没无非]")
INTRODUCTION = regex(r"[^\d]{0,120}?(?:\b(?:is|was|are)\b:?|[:=是为])\s*", re.DOTALL)
INABILITY = regex(r"\b(?:cannot|can't|could not|couldn't|unable)\b(?! (?:to )?find)|无法")
EXAMPLE = regex(r"(?m)(?:^|[.。,] ?)(?:(?:for )?example(?: output| json)?|示例|例如) ?:")
