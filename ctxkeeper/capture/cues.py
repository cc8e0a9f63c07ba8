"""The wordings that mark a standing statement.

Patterns are matched against a sentence in lower case that starts with ", ", ends with " ," and has " , "
between its clauses. Each starts with a literal, which lets `re` skip most of the sentence.
"""

import re
from typing import Literal, NamedTuple

Kind = Literal["rule", "preference", "personal", "decision"]


class Cue(NamedTuple):
    kind: Kind
    firm: bool  # whether the wording says that this lasts; a cue that is not firm is often just conversation
    pattern: re.Pattern[str]


def _any(words: str) -> str:
    """An alternation of the words, in which `_` stands for a space."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


def _cues(kind: Kind, *, firm: bool, opening: str, wordings: list[str]) -> Cue:
    return Cue(kind, firm, re.compile(f"{opening}(?:{'|'.join(wordings)})(?= )"))


_ADVERBS = (
    rf"(?:(?:[a-z]+ly|{_any('also just still much very quite do so now always often kind_of')}) ){{0,3}}"
)
_NOT = _any("don'?t do_not won'?t will_not can'?t cannot can_not")
_WORDS = r"(?:[^ ,]+ )"
_I = rf" (?:i|we) {_ADVERBS}"
_I_AM = rf" (?:i am|we are) {_ADVERBS}"
_CLAUSE = rf", (?:{_any('please and but also so just now then oh ok okay btw pls kindly')} ){{0,3}}"

_REPLIES = _any("answers? responses? replies reply explanations? outputs? messages? summaries")
_NOT_A_COMMAND = _any(
    "mind been had have heard seen thought knew was a an the so too good great nice happy glad there here "
    "gonna going did got saw felt made worry know think understand wanna want really even care see like again "
    "full fun nothing on in at with [a-z]+[^eb]ed [a-z]{3,}ing [a-z]+[^su]s ,"
)
_STYLE = _any(
    "use start begin end prefix append include add name format write keep follow put give show cite list "
    "provide mention quote express indent avoid prefer make_sure ensure don'?t do_not only"
)
_AILMENT = _any(
    "allerg(?:y|ies) intolerance sensitivit(?:y|ies) phobia [a-z]+phobia fear_of diabetes asthma arthritis "
    "celiac coeliac epilepsy adhd autism dyslexia anxiety depression ptsd migraines? eczema ibs insomnia "
    "hypertension blood_pressure cholesterol disease disorder disability syndrome condition injury pain "
    "sickness vertigo pacemaker impairment restrictions? (?:bad|weak|sensitive|dry|oily)_(?:back|knees?|skin)"
)
_KIN = _any(
    "wife husband partner spouse girlfriend boyfriend fianc[eé]e? sons? daughters? kids? child children baby "
    "toddler twins mother mom mum father dad sisters? brothers? dogs? cats? pupp(?:y|ies) kittens? pets?"
)
_NAMED_ATTRIBUTE = _any(
    "name surname nickname pronouns birthday anniversary address e-?mail username time_?zone budget deadline "
    "(?:blood|skin|hair)_type job_title occupation hometown (?:native|first)_language allerg(?:y|ies) employer"
)
# "My code is slow" is no fact about the user, so these count only with a value that has a digit or is quoted.
_NUMBERED_ATTRIBUTE = _any(
    "number code pin id password passcode combination age salary income rent size weight height plate limit"
)
_IS = _any("is are changed_to has_changed_to")
# Something of the user's that has one value at a time, up to the verb that gives the value.
ATTRIBUTE_IS = (
    rf"(?P<attribute>{_WORDS}{{0,3}}(?:{_NAMED_ATTRIBUTE}|{_NUMBERED_ATTRIBUTE}(?= {_IS} {_WORDS}{{0,2}}[^ ,]*[\d_])))"
    rf" {_IS}(?! (?:not|[a-z]{{4,}}ing|too|so|very|really|that|to) )"
)
_IDENTITY = _any(
    "vegan vegetarian pescatarian diabetic celiac coeliac asthmatic epileptic pregnant dyslexic autistic deaf "
    "blind colou?r-?blind left-handed disabled muslim jewish hindu christian buddhist sober married divorced "
    "retired widowed [a-z]+phobic [a-z]*-?intolerant (?:gluten|dairy|sugar|nut)[-_]free hard_of_hearing"
)
_HABIT = _any(
    "eat drink consume wear use buy purchase watch play read listen drive fly travel shop own do take go "
    "tolerate support participate engage visit stay work cook smoke swim ride attend allow accept handle "
    "afford deal spend touch keep walk lift run digest speak learn date invest book dine sleep exercise "
    "order rent commute study pay choose consider function respond perform thrive"
)

RULES = [
    _cues("rule", firm=True, opening=_CLAUSE, wordings=[
        rf"(?:(?:remember|make sure|be sure|try) to |(?:can|could|would|will) you (?:please )?)?"
        rf"(?:always|never(?: ever)?|don'?t ever|do not ever) (?!{_NOT_A_COMMAND} )[^ ,]+",
        r"(?:whenever|every time|each time|any ?time) (?:you (?!need |want |feel )[a-z]+|i (?:say|send|give|mention|paste|share|type))",
        r"(?:when|if) i (?:ever )?(?:ask|say|type|request)(?: you)?(?! (?:him|her|them|my|people) )",
        rf"when(?:ever)? (?:you|we|[a-z]+ing|it comes to) {_WORDS}{{0,12}}, (?:please )?{_STYLE}",
        rf"(?:keep|make|limit|format|start|end|begin|write|give) (?:all (?:of )?(?:your )?|your |every |each )(?:future )?{_REPLIES}",
        rf"keep (?:the )?{_REPLIES}",
        r"(?:call|address|refer to) me(?! (?:back|at|on|when|if|later|tomorrow|crazy|old-fashioned) )",
        r"(?:only (?:answer|reply|respond|speak|use|suggest|recommend)|(?:answer|reply|respond|speak) only)",
        r"(?:stop|quit) (?:using|saying|adding|calling|suggesting|apologi[sz]ing|asking|writing|giving)",
        r"(?:new |house |ground |one |important |standing |a |general )rules? ,|rule ,|as a rule",
        r"(?:remember|note|keep in mind|bear in mind|don'?t forget|do not forget|for the record|fyi|just so you know)"
        r" (?:that |, )?(?:i|my)(?! (?:am (?:always )?here|door) )|(?:remember|memori[sz]e) (?:this|the following) ,",
        r"under no circumstances|in (?:the )?future , (?:please|use|don'?t|do not|keep)",
    ]),
    _cues("rule", firm=True, opening=" ", wordings=[
        r"from (?:now|here|this point|today) (?:on(?:wards?)?|forward)|henceforth|at all times|from now ,",
        r"when(?:ever)? i (?:ask|inquire|enquire) (?:you )?(?:about|for|how|what|to)|(?:every|each|any) ?time i ask",
        r"(?:going|moving) forward , (?!i (?:will|am|think|hope) )[^ ]+|(?:going|moving) forward(?= ,$)",
        r"for (?:the rest of (?:this|our|the) (?:chat|conversation|session|project)|future reference|all future)",
        rf"(?:in|for|with|to|of) (?:all (?:of )?your|every|each of your|all) (?:future )?{_REPLIES}",
        r"(?:you|us|is) (?:to |should |must |need to |are to )(?:always|never|consistently)|(?:sure|ensure|that|if) you(?: would| could)? (?:always|never)",
        r"(?:must|should|shall) (?:always|never)|must not|mustn'?t",
    ]),
    _cues("rule", firm=False, opening=_CLAUSE, wordings=[
        rf"(?:don'?t|do not|avoid) (?!{_NOT_A_COMMAND} |you |get |forget |be |hesitate )[^ ,]+",
        r"avoid [a-z]+ing",
        r"(?:answer|reply|respond|(?:speak|talk|write) to me) (?:in|with|using)",
        rf"(?:use|prefer) {_WORDS}{{1,6}}(?:instead of|rather than|, not|everywhere|throughout|only|for (?:all|every))",
        r"(?:use|write in) (?:the )?(?:metric|imperial|british|american|plain|simple|formal|informal)",
        r"stick (?:to|with)|be (?:brief|concise|direct|terse|formal|blunt)",
        rf"no (?:more )?{_WORDS}{{1,3}}(?:, )?(?:please|ever|allowed)",
        rf"(?:we )?{_STYLE} {_WORDS}{{0,8}}(?:all (?!(?:the|of|this|that|these|those) )[^ ,]+|every|everywhere)",
        rf"(?:as )?for {_WORDS}{{0,3}}[a-z]+s , (?:please |i (?:want|would like) you to )?{_STYLE}",
        rf"(?:start|begin|end|prefix|name|format|indent) (?:your )?(?!(?:an?|the|this|it|with|by) ){_WORDS}{{0,2}}[a-z]+s (?:with|in|as)",
        rf"(?:remember|keep in mind|bear in mind) that {_WORDS}{{0,8}}[^ ,]*\d[^ ,]*",
        rf"(?:one of )?(?:the|our|my|another) {_WORDS}{{0,3}}(?:rule|convention|guideline|policy|instruction|constraint|requirement)s? {_WORDS}{{0,6}}is",
        rf"(?:all|every|each) {_WORDS}{{1,5}}(?:must|should|needs? to|ha(?:s|ve) to)",
        rf"(?:the|our|my|your) {_WORDS}{{1,4}}(?:must(?! (?:have|be so|be [a-z]+(?:ing|ible)) )|has to (?:be|stay)|(?:cannot|can'?t) exceed)",
        rf"(?:make sure|ensure) (?:that |to )?{_WORDS}{{0,2}}(?:all|every|always|never)",
        rf"(?:i|we) {_ADVERBS}(?:want|need|expect|would like) (?:(?:you|us) to (?:start|end|use|include|follow|keep|avoid|stop|ensure|make sure|act|{_WORDS}{{1,9}}(?:all|every))|all)",
        r"it is (?:important|crucial|essential|mandatory|vital) that you",
    ]),
]  # fmt: skip

PREFERENCES = [
    _cues("preference", firm=True, opening=_I, wordings=[
        _any("prefer dislike hate loathe despise detest abhor avoid refuse insist boycott favou?r abstain "
             "prioriti[sz]e shun steer_clear stay_away opt_for gravitate") + r"(?! to (?:say|admit|bother|ask|break) )",
        rf"would {_ADVERBS}(?:rather|prefer|never)|have (?:always|never) (?:preferred|liked|enjoyed|hated|been a fan)",
        rf"{_NOT} {_ADVERBS}(?:like|enjoy|stand|bear|care for|care about|believe in|trust|ever|{_HABIT})(?! (?:it|this|that) ,)",
        rf"(?:will |can )?(?:only|exclusively|strictly|never|always|no longer) (?:ever )?{_ADVERBS}(?:want|like|enjoy|need|follow|trust|feel comfortable|{_HABIT})",
        rf"(?:get|feel|become) {_ADVERBS}(?:uncomfortable|nauseous|dizzy|claustrophobic|(?:motion |car|sea|air) ?sick)|require",
        r"(?:try|need|have|tend|want|like|choose) to (?:avoid|stay away|steer clear|stick)|must (?:avoid|have (?!got|been|[a-z]+ed )[^ ]+)",
        r"(?:learn|work|study|focus|understand things) (?:best|better)",
        rf"(?:follow|keep|eat|maintain|adhere to|practi[cs]e|stick to) {_WORDS}{{0,5}}(?:diet|lifestyle|kosher|halal|regimen|routine)",
        rf"find {_WORDS}{{1,8}}" + _any("boring annoying uncomfortable distracting overwhelming unappealing "
             "stressful tedious ineffective unpleasant distressing off-putting irritating repulsive"),
        rf"have (?:got )?{_WORDS}{{0,4}}(?:preference|aversion|dislike|distaste|disdain|hatred|objection|tolerance|bias)",
        r"have (?:no|zero|little|absolutely no) (?:interest|desire|patience)",
    ]),
    _cues("preference", firm=True, opening=_I_AM, wordings=[
        rf"not {_ADVERBS}(?:interested|into|keen|fond|comfortable|willing|open to|(?:much of )?a {_WORDS}?(?:fan|person))",
        r"(?:only|exclusively) (?:interested|comfortable|willing|looking|into|open)",
        _any("averse opposed against uncomfortable unwilling uninterested terrified afraid_of scared_of "
             "committed_to partial_to sensitive_to prone_to adamant"),
    ]),
    _cues("preference", firm=True, opening=", i ", wordings=[
        rf"{_WORDS}{{2,20}}(?:, )?(?:and|but) {_ADVERBS}(?:prefer|dislike|refuse|avoid|(?:cannot|can'?t) (?:stand|tolerate)|will only)",
    ]),
    _cues("preference", firm=True, opening=" my ", wordings=[
        rf"(?:least |all-time |absolute )?(?:favou?rite|preferred) {_WORDS}{{1,3}}(?:is|are)|preference is",
    ]),
    _cues("preference", firm=False, opening=_I, wordings=[
        r"(?:love|like|enjoy|adore|value)(?! (?:it|that|this|these|those|how|the|your?|their|what|all|both|them|most|to (?:say|hear|think)|,) )",
        r"(?:like|love|appreciate) it when",
        rf"{_NOT} {_ADVERBS}want|(?:usually|normally|typically|generally|mostly|rarely|seldom) [a-z]+|tend to",
        r"find it (?:hard|difficult|easier)|struggle (?:with|to)|believe in(?! (?:you|us) )|thrive|care about",
        rf"(?:get|feel|become) {_ADVERBS}(?:anxious|nervous|bored|distracted|overwhelmed|headaches|migraines)",
        rf"(?:want|need) {_WORDS}{{1,8}}(?:only|without|under|no more than|at most)",
        rf"am {_ADVERBS}(?:a {_WORDS}?fan|passionate about|fascinated by|obsessed with|into|drawn to)",
    ]),
    _cues("preference", firm=False, opening=" ", wordings=[
        r"(?:(?:don'?t|doesn'?t|not) (?:interest|appeal to|work for|suit)|important to|matters? to|bores|annoys|bothers) me",
        r"not (?:my thing|for me|an option)|deal-?breaker|no-go|non-negotiable|(?:a must|essential) for me",
        r"(?:makes?|gives?) me (?:sick|ill|nauseous|anxious|uncomfortable|(?:a )?(?:headaches?|migraines?|rash))",
        rf"so i {_ADVERBS}(?:need (?:an?|something)|can only|cannot|can'?t)",
    ]),
]  # fmt: skip

PERSONAL = [
    _cues("personal", firm=True, opening=_I_AM, wordings=[
        rf"(?:allergic|(?:not |no longer )?(?:an? )?(?!getting ){_WORDS}?{_IDENTITY}|\d+ years old|\d\d ,|an? \d+[- ]years?[- ]old)",
        rf"on {_WORDS}{{1,4}}(?:diet|budget|medication|visa|thinners)|in a wheelchair|unable to {_HABIT}",
        r"(?:based|located|living) in|from(?! the )|called|named",
    ]),
    _cues("personal", firm=True, opening=_I, wordings=[
        rf"(?:have|suffer from|live with|(?:was|have been) diagnosed with) (?!been |[a-z]+ed [a-z]+ed ){_WORDS}{{0,6}}{_AILMENT}",
        r"suffer from|live (?:in|on|at|near|alone|with)|work (?:as|(?:at|for) (?!,)[^ ]+)|go by|use a wheelchair",
        r"(?:have )?(?:just |recently )?(?:moved|relocated) to",
        rf"have (?:got )?(?:an?|one|two|three|four|five|no|\d+) {_WORDS}{{0,2}}(?:{_KIN}|budget)",
    ]),
    _cues("personal", firm=True, opening=" (?:my|our) ", wordings=[
        ATTRIBUTE_IS,
        rf"{_WORDS}?{_KIN} {_WORDS}?(?:is|are|has|have) {_WORDS}{{0,3}}(?:allergic|called|named|{_IDENTITY}|{_AILMENT})",
    ]),
    _cues("personal", firm=False, opening=_I, wordings=[
        r"am an? (?!(?:bit|little|lot|tad|big|huge) )[^ ,]+|own|drive an?|speak|grew up|was born|work (?:in|from)",
        r"(?:don'?t|do not) (?:have|own) an? (?!(?:clue|lot|specific|particular) )[^ ,]+",
    ]),
    _cues("personal", firm=False, opening=_CLAUSE, wordings=[
        rf"(?:as|being) an? {_WORDS}{{1,4}}(?:, )?i",
        rf"(?:my|our) {_WORDS}{{1,4}}(?:is|are) (?:now |at |on |in |called |named )?[^ ,]*\d[^ ,]*",
    ]),
]  # fmt: skip

DECISIONS = [
    _cues("decision", firm=True, opening=_I, wordings=[
        r"(?:have )?(?:[a-z]+ly |just |already )?(?:decided|settled on|agreed (?:on|to|that)|opted|chose|chosen|switched (?:to|from))",
        r"(?:will|am going to|are going to) (?:go|stick) with|(?:am|are) (?:going|sticking) with",
    ]),
    _cues("decision", firm=True, opening=_CLAUSE, wordings=[
        r"let'?s (?:go with|stick (?:with|to)|settle on|standardi[sz]e on|switch to)|(?:final )?decision (?:,|is)",
    ]),
    _cues("decision", firm=False, opening=_CLAUSE, wordings=[
        r"let'?s use|we (?:use|will use|are using|will be using|deploy|target)",
    ]),
]  # fmt: skip

ENGLISH = sorted(RULES + PERSONAL + PREFERENCES + DECISIONS, key=lambda cue: not cue.firm)
