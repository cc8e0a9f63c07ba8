"""English wordings of rules and decisions."""

from ctxkeeper.capture.cues import (
    ADVERBS,
    ANYWHERE,
    CLAUSE,
    I_OR_WE,
    NUMBER,
    WORD,
    firm,
    loose,
    one_of,
    up_to,
)

_REPLIES = one_of("answers? responses? replies reply explanations? outputs? messages? summaries")
# What follows "always", "never" or "don't" in talk that is no command: "never mind", "always thought".
_NO_COMMAND = one_of(
    "mind been had have heard seen thought knew was a an the so too good great nice happy glad there here "
    "gonna going did got saw felt made stress fret ready worry know think understand wanna want really even "
    "care see like again full fun nothing on in at with [a-z]+[^eb]ed [a-z]{3,}ing [a-z]+[^su]s"
)
_COMMAND = f"(?!{_NO_COMMAND} ){WORD}"
_SHAPE = one_of("use start begin end prefix include add name format keep put")
_INSTRUCT = one_of(
    f"{_SHAPE} append write follow give show cite list provide mention quote express indent avoid prefer "
    "make_sure ensure don'?t do_not only"
)
_NOTE = one_of("remember note keep_in_mind bear_in_mind don'?t_forget do_not_forget for_the_record fyi")
_I_WANT = f"(?:i|we) {ADVERBS}(?:want|need|expect|would like)"
_A_RULE = one_of("rule convention guideline policy instruction constraint requirement")

RULES = [
    firm(
        "rule",
        CLAUSE,
        "(?:(?:remember|make sure|be sure|try) to |(?:can|could|would|will) you (?:please )?)?"
        f"(?:always|never(?: ever)?|don'?t ever|do not ever) {_COMMAND}",
        "(?:whenever|every time|each time|any ?time) "
        f"(?:you (?!need |want |feel ){WORD}|i (?:say|send|give|mention|paste|share|type))",
        "(?:when|if) i (?:ever )?(?:ask|say|type|request)(?! (?:him|her|them|my|people) )",
        f"when(?:ever)? (?:you|we|[a-z]+ing|it comes to) {up_to(12)}, (?:please )?{_INSTRUCT}",
        f"(?:{_SHAPE}|make|limit|write|give) (?:all (?:of )?(?:your )?|your |every |each )(?:future )?{_REPLIES}",
        f"keep (?:the )?{_REPLIES}",
        f"(?:i|we) (?:want|like|need|would like) (?:all )?(?:your |my |the )?{up_to(1)}(?:answers|responses|replies)",
        "(?:call|address|refer to) me(?! (?:an?|back|at|on|when|if|later|tomorrow|crazy|old-fashioned) )",
        "only (?:answer|reply|respond|speak|use|suggest|recommend)|(?:answer|reply|respond|speak) only",
        "(?:stop|quit) (?:using|saying|adding|calling|suggesting|apologi[sz]ing|asking|writing|giving)",
        f"(?:new |house |ground |one |important |standing |general )?rules? (?:for {up_to(3)})?,|as a rule",
        f"{_NOTE} (?:that |, )?(?:i|my)(?! am (?:always )?here )",
        "(?:remember|memori[sz]e) (?:this|the following) ,",
        "under no circumstances|in (?:the )?future , (?:please|use|don'?t|do not|keep)",
    ),
    firm(
        "rule",
        ANYWHERE,
        "from (?:now|here|this point|today) (?:on(?:wards?)?|forward)|henceforth|at all times",
        "when(?:ever)? i (?:ask|inquire|enquire) (?:you )?(?:about|for|how|what|to)",
        "(?:every|each|any) ?time i ask",
        f"(?:going|moving) forward , (?!i (?:will|am|think|hope|want to) ){WORD}",
        f"(?:you to|please) {up_to(16)}(?:going|moving) forward",
        "for (?:the rest of (?:this|our|the) (?:chat|conversation|session|project)|future reference|all future)",
        f"(?:in|for|with|to|of) (?:all (?:of )?your|every|each of your|all) (?:future )?{_REPLIES}",
        "(?:you|us|is) (?:to|should|must|need to|are to) (?:always|never|consistently)",
        "(?:sure|ensure|that|if) you(?: would| could)? (?:always|never)",
        "(?:must|should|shall) (?:always|never)(?! have | happen)|must not|mustn'?t",
    ),
    loose(
        "rule",
        CLAUSE,
        f"(?:don'?t|do not|avoid) (?!you |get |forget |be |hesitate |feel ){_COMMAND}|avoid [a-z]+ing",
        "(?:answer|reply|respond|(?:speak|talk|write) to me) (?:in|with|using)",
        f"(?:use|prefer) {up_to(6)}(?:instead of|rather than|, not|throughout|only)",
        "(?:use|write in) (?:the )?(?:metric|imperial|british|american|plain|simple|formal|informal)",
        "stick (?:to|with)|be (?:brief|concise|direct|terse|formal|blunt)",
        f"no (?!thanks |problem |worries ){WORD} {up_to(3)}(?:, )?(?:please|ever|allowed)",
        f"(?:we )?{_SHAPE} {up_to(8)}(?:all (?!(?:the|of|this|that|these|those) ){WORD}|every|everywhere)",
        f"(?:as )?for {up_to(3)}[a-z]+s , (?:please |{_I_WANT} you to )?{_INSTRUCT}(?! (?:worry|hesitate) )",
        "(?:start|begin|end|prefix|name|format|indent) "
        f"(?!(?:an?|the|this|it|with|by) ){up_to(3)}[a-z]+s (?:with|in|as)",
        f"{_NOTE} (?:that|,) {up_to(8)}{NUMBER}",
        f"(?:one of )?(?:the|our|my|another) {up_to(3)}{_A_RULE}s? {up_to(6)}is",
        f"(?:all|every|each) {WORD} {up_to(4)}(?:must|should|needs? to|ha(?:s|ve) to)",
        f"(?:the|our|my|your) {up_to(4)}must(?! (?:have|be so|be [a-z]+(?:ing|ible)) )",
        f"(?:the|our|my|your) {up_to(4)}(?:has to (?:be|stay)|(?:cannot|can'?t) exceed)",
        f"(?:make sure|ensure) (?:that |to |you )?(?:all|every|{up_to(2)}(?:always|never))",
        f"{_I_WANT} (?:you|us) to (?:start(?! by )|end|use|include|follow|keep|avoid|stop|ensure|make sure|act)",
        f"{_I_WANT} (?:all|(?:you|us) to {up_to(9)}(?:all|every))",
        "it is (?:important|crucial|essential|mandatory|vital) that you(?! (?:feel|understand|know|have|are|get) )",
    ),
]

DECISIONS = [
    firm(
        "decision",
        I_OR_WE,
        "(?:have )?(?:[a-z]+ly |just |already )?"
        + one_of("decided settled_on agreed_(?:on|to|that) opted chose chosen switched_(?:to|from)"),
        "(?:will|am going to|are going to) (?:go|stick) with|(?:am|are) (?:going|sticking) with",
    ),
    firm(
        "decision",
        CLAUSE,
        "let'?s (?:go with|stick (?:with|to)|settle on|standardi[sz]e on|switch to)",
        "(?:final )?decision (?:,|is)",
    ),
    loose("decision", CLAUSE, "let'?s use|we (?:use|will use|are using|will be using|deploy|target)"),
]
