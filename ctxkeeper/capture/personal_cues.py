"""English wordings of preferences and personal facts."""

from ctxkeeper.capture.cues import (
    ADVERBS,
    ANYWHERE,
    CLAUSE,
    I_AM,
    I_OR_WE,
    MY,
    NOT,
    NUMBER,
    WORD,
    firm,
    loose,
    one_of,
    up_to,
)

_HABIT = one_of(
    "eat drink consume wear use buy purchase watch play read listen drive fly travel shop own do take go "
    "tolerate support participate engage visit stay work cook smoke swim ride attend allow accept handle "
    "afford deal spend touch keep walk lift run digest speak learn date invest book dine sleep exercise "
    "order rent commute study pay choose consider function respond perform thrive like enjoy"
)
_TAKE_A_SIDE = one_of(
    "prefer dislike hate loathe despise detest abhor avoid refuse insist boycott favou?r abstain "
    "(?<!we_)prioriti[sz]e shun steer_clear stay_away opt_for gravitate"
)
_OF_THE_MOMENT = one_of(
    "know understand think see get got remember recall have had mean care mind need feel believe agree do "
    "even really quite want like say said saw thought knew did made was [a-z]+ed"
)
_THIS = one_of("it this that these those the")  # "I can't read the file" is about one thing, now
_UNPLEASANT = one_of(
    "boring annoying uncomfortable distracting overwhelming unappealing stressful tedious ineffective "
    "unpleasant distressing off-putting irritating repulsive"
)
_AILMENT = one_of(
    "allerg(?:y|ies) intolerance sensitivit(?:y|ies) [a-z]*phobia fear_of diabetes asthma arthritis celiac "
    "coeliac epilepsy adhd autism dyslexia anxiety depression ptsd migraines? eczema ibs insomnia hypertension "
    "blood_pressure cholesterol disease disorder disability syndrome "
    "(?:medical|health|heart|skin|chronic)_condition injury pain sickness "
    "vertigo pacemaker impairment restrictions? (?:bad|weak|sensitive|dry|oily)_(?:back|knees?|skin)"
)
_KIN = one_of(
    "wife husband partner spouse girlfriend boyfriend fianc[eé]e? sons? daughters? kids? child children baby "
    "toddler twins mother mom mum father dad sisters? brothers? dogs? cats? pupp(?:y|ies) kittens? pets?"
)
_IDENTITY = one_of(
    "allergic vegan vegetarian pescatarian diabetic celiac coeliac asthmatic epileptic pregnant dyslexic "
    "autistic deaf blind colou?r-?blind left-handed disabled muslim jewish hindu christian buddhist sober "
    "married divorced retired widowed [a-z]+phobic [a-z]*-?intolerant (?:gluten|dairy|sugar|nut)[-_]free"
)
_NAMED = one_of(
    "name surname nickname pronouns birthday anniversary address e-?mail username time_?zone budget deadline "
    "(?:blood|skin|hair)_type job_title occupation hometown (?:native|first)_language allerg(?:y|ies) employer"
)
_NUMBERED = one_of(
    "number code pin id password passcode combination age salary income rent size weight height plate limit"
)
_IS = one_of("is are changed_to has_changed_to")

# Something that has one value at a time, up to the verb that gives the value. "My code is slow" is no fact
# about the user, so some count only with a value that has a digit or is quoted.
ATTRIBUTE_IS = (
    rf"(?P<attribute>{up_to(3)}(?:{_NAMED}|{_NUMBERED}(?= {_IS} {up_to(2)}[^ ,]*[\d_])))"
    f" {_IS}(?! (?:not|[a-z]{{4,}}ing|too|so|very|really|that|to) )"
)

PREFERENCES = [
    firm(
        "preference",
        I_OR_WE,
        f"{_TAKE_A_SIDE}(?! (?:to (?:say|admit|bother|ask|break)|this|the {WORD} one) )",
        f"would {ADVERBS}(?:rather|prefer(?! the {WORD} one )|never(?! have ))",
        "have (?:always|never) (?:preferred|liked|enjoyed|hated|been a fan)",
        f"{NOT} {ADVERBS}(?:stand|bear|like|enjoy|tolerate|care for|care about|believe in|ever)(?! {_THIS} ,)",
        f"{NOT} {ADVERBS}{_HABIT}(?! {_THIS} )",
        "(?:can'?t|cannot) have",
        f"(?:will |can )?(?:only|exclusively|strictly|never|always|no longer) (?:ever )?{ADVERBS}"
        f"(?:want|follow|trust|feel comfortable|{_HABIT})(?! (?:there|here|this|that) )",
        f"(?:get|feel|become) {ADVERBS}(?:uncomfortable|nauseous|dizzy|claustrophobic|(?:motion|car|sea) ?sick)",
        "(?:try|need|have|tend|want|like|choose) to (?:avoid|stay away|steer clear|stick)",
        f"must (?:avoid|have (?!got|been|[a-z]+ed ){WORD})",
        "(?:learn|work|study|focus|understand things) (?:best|better)",
        f"(?:follow|keep|eat|maintain|adhere to|practi[cs]e|stick to) {up_to(5)}"
        "(?:diet|lifestyle|kosher|halal|regimen|routine)",
        f"find {up_to(8)}{_UNPLEASANT}",
        f"have {up_to(5)}(?:preference|aversion|dislike|distaste|disdain|hatred|objection|tolerance|bias)",
        f"have {up_to(3)}(?:policy|rule|principle|stance) (?:against|of|that|to)",
        "have (?:no|zero|little|absolutely no) (?:interest|desire|patience)",
    ),
    firm(
        "preference",
        I_AM,
        f"not {ADVERBS}(?:interested|into|keen|fond|comfortable|willing|open to)",
        f"not {ADVERBS}(?:much of )?a {up_to(1)}(?:fan|person)",
        "(?:only|exclusively) (?:interested|comfortable|willing|looking|into|open)",
        "averse|opposed|against|uncomfortable|unwilling|uninterested|terrified|adamant",
        "(?:afraid|scared) of|(?:committed|partial|sensitive|prone) to",
    ),
    firm(
        "preference",
        ", i ",
        f"{up_to(20)}(?:, )?(?:and|but) {ADVERBS}"
        "(?:prefer|dislike|refuse|avoid|(?:cannot|can'?t) (?:stand|tolerate)|will only)",
    ),
    loose(
        "preference",
        f"^, i {ADVERBS}",
        f"{NOT} {ADVERBS}want",
        f"(?:don'?t|do not|won'?t|will not|never|only) (?!{_OF_THE_MOMENT} ){WORD} (?!{_THIS} ){WORD}",
        f"(?:find|require) (?!{_THIS} |an? ){WORD}",
    ),
    firm("preference", " my ", f"{up_to(1)}(?:favou?rite|preferred) {up_to(3)}(?:is|are)", "preference is"),
    loose(
        "preference",
        f" i {ADVERBS}",
        "(?:love|like|enjoy|adore|value)"
        f"(?! {one_of('it that this these those how the your? their what all both them most ,')} )"
        "(?! to (?:say|hear|think|believe) )",
        "(?:like|love|appreciate) it when",
        f"{NOT} {ADVERBS}want (?:any[a-z]*|you to|to (?:use|see|spend|pay|deal))",
        "(?:usually|normally|typically|generally|mostly|rarely|seldom) [a-z]+|tend to",
        "find it (?:hard|difficult|easier)|struggle (?:with|to)|believe in(?! (?:you|us) )|thrive|care about",
        f"(?:get|feel|become) {ADVERBS}(?:anxious|nervous|bored|distracted|overwhelmed|headaches|migraines)",
        f"(?:want|need) {WORD} {up_to(7)}(?:only|without|under|no more than|at most|everywhere|due to)",
        f"am {ADVERBS}(?:a {up_to(1)}fan|passionate about|fascinated by|obsessed with|into|drawn to)",
    ),
    loose(
        "preference",
        ANYWHERE,
        "(?:don'?t|doesn'?t|not) (?:interest|appeal to|work for|suit) me",
        "(?:important to|matters? to|bores|annoys|bothers) me",
        "not (?:my thing|for me|an option)|deal-?breaker|no-go|non-negotiable|(?:a must|essential) for me",
        "(?:makes?|gives?) me (?:sick|ill|nauseous|anxious|uncomfortable|(?:a )?(?:headaches?|migraines?|rash))",
        f"(?:because of|due to) (?:my|an?) {up_to(6)}, i (?:need|require|must|can only|have to)",
        f"so i {ADVERBS}(?:need (?:an?|something)|require|can only|cannot|can'?t)",
    ),
]

PERSONAL = [
    firm(
        "personal",
        I_AM,
        f"(?:not |no longer )?(?:an? )?(?!getting ){up_to(1)}{_IDENTITY}",
        r"\d+ years old|\d\d ,|an? \d+[- ]years?[- ]old",
        f"on {up_to(4)}(?:diet|budget|medication|visa|thinners)|in a wheelchair",
        f"unable to (?:climb|stand|sit|{_HABIT})(?! {_THIS} )",
        "(?:based|located|living) in|from(?! the )|called|named",
    ),
    firm(
        "personal",
        I_OR_WE,
        "(?:have|(?:was|have been) diagnosed with) "
        f"(?!been |[a-z]+ed |{up_to(3)}(?:about|regarding) ){up_to(6)}{_AILMENT}",
        f"suffer from|live (?:in|on|at|near|alone|with)|work (?:as|at|for) {WORD}|go by|use a wheelchair",
        "(?:have )?(?:just |recently )?(?:moved|relocated) to",
        rf"have (?:got )?(?:an?|one|two|three|four|five|no|\d+) {up_to(2)}(?:{_KIN}|budget)",
    ),
    firm(
        "personal",
        MY,
        f"(?={up_to(3)}{_NAMED} ){ATTRIBUTE_IS}",
        f"{up_to(1)}{_KIN} {up_to(1)}(?:is|are|has|have) {up_to(3)}(?:called|named|{_IDENTITY}|{_AILMENT})",
    ),
    # A number is asked for by its name, so it need not compete with the rules for room.
    loose("personal", MY, ATTRIBUTE_IS),
    loose(
        "personal",
        I_OR_WE,
        f"am an? (?!(?:bit|little|lot|tad|big|huge|part) ){WORD}",
        "own|drive an?|speak|grew up|was born|work (?:in|from|nights|remotely|[a-z]+[- ]time)",
        f"(?:don'?t|do not) (?:have|own) an? (?!(?:clue|lot|specific|particular) ){WORD}",
    ),
    loose(
        "personal",
        CLAUSE,
        f"(?:as|being) an? (?!result |matter ){up_to(4)}(?:, )?i",
        f"(?:my|our) {up_to(4)}(?:is|are) (?:now |at |on |in |called |named )?{NUMBER}",
    ),
]
