"""The commonest cues of Spanish, French, German, Portuguese, Italian, Russian, Chinese, Japanese and Korean.

They are matched against the same form of a sentence as the English ones.
"""

import re

from ctxkeeper.capture.cues import ANYWHERE, Cue, Kind, firm

_SPACED: dict[Kind, list[str]] = {
    "rule": [
        "a partir de ahora|de ahora en adelante|llámame|(?:siempre|nunca) (?:me )?(?:respond|us|escrib)[aes]+",
        "(?:responde|respóndeme|usa|escribe|responda|use|escreva|rispondi|rispondimi|scrivi) (?:siempre|sempre)",
        "désormais|dorénavant|à partir de maintenant|appelle[z]?-moi|n'utilisez? jamais",
        "(?:réponds|répondez|utilisez?|écris|écrivez)(?:-moi)? toujours",
        "ab jetzt|ab sofort|von nun an|nenn mich",
        "(?:antworte|verwende|benutze|schreibe?)(?: mir| bitte){0,2} (?:immer|nie|niemals)",
        "a partir de agora|de agora em diante|me chame de|d'ora in (?:poi|avanti)|chiamami",
        "отныне|с этого момента|(?:всегда|никогда не) [а-я]+[йи](?:те)?|(?:зови|называй) меня",
    ],
    "personal": [
        "(?:soy|sou|sono|je suis) "
        r"(?:al{1,2}[eé]rgi|v[eé]g[eé]tari|v[eé]gan|diab[eé]ti|cel[ií]ac|intol{1,2}[eé]ran)\w*",
        "me llamo|mi nombre es|vivo [ei]n|tengo alergia|je m'appelle|j'habite|meu nome é|me chamo|moro em",
        r"tenho alergia|mi chiamo|abito a|ich hei(?:ß|ss)e|mein name ist|ich wohne",
        r"ich bin (?:\w+ ){0,3}(?:allergisch|vegetarier|vegan|diabetiker)\w*",
        r"меня зовут|у меня аллергия|я живу в|я (?:вегетариан|веган)\w*",
    ],
    "preference": [
        "prefiero|no me gustan?|odio|no soporto|je préfère|je déteste|je n'aime pas|je ne mange (?:pas|jamais)",
        r"ich bevorzuge|ich hasse|ich (?:mag|esse) (?:kein\w*|nie)|prefiro|não gosto|odeio|preferisco|non mi piace",
        "я предпочитаю|я не (?:люблю|ем)|я ненавижу",
    ],
    "decision": [
        "he decidido|hemos decidido|j'ai décidé|nous avons décidé|(?:mich|uns) entschieden|decidimos|decidi",
        "ho deciso|abbiamo deciso|я решила?|мы решили",
    ],
}
_UNSPACED: dict[Kind, str] = {
    "rule": "从现在(?:开始|起)|從現在(?:開始|起)|(?:以后|今后)(?:请|都|不要)"
    "|请(?:始终|总是|一直|务必|记住|叫我)|永远不要"
    "|(?:今後|これから)は|(?:常に|必ず|いつも).{0,40}(?:ください|して ,)|と呼んで|앞으로는|항상.{0,40}(?:줘|주세요)",
    "personal": "我(?:对|對).{1,20}(?:过敏|過敏)|我叫|我的名字是|我住在|我是素食|我吃素"
    "|アレルギー(?:があ|です|持ち)|私の名前は|に住んでいます|알레르기가 있|제 이름은",
    "preference": "我(?:更|比较|最|不)喜[欢歡]|我讨厌|我不(?:能)?吃"
    "|が(?:好き|嫌い|苦手)です|(?:좋아|싫어|선호)(?:해요|합니다)",
    "decision": "我们?决定|ことに(?:しました|決めました)|기로 (?:했|결정)",
}

OTHER_LANGUAGES = [
    *(firm(kind, ANYWHERE, *wordings) for kind, wordings in _SPACED.items()),
    *(Cue(kind, True, re.compile(wordings)) for kind, wordings in _UNSPACED.items()),
]
ASKS_OR_SUPPOSES = re.compile(
    r"^, (?:si|se|wenn|falls|если|imagin\w+|supongamos|supposons|angenommen|допустим) |¿"
    "|如果|假如|假设|もし|만약|[吗嗎呢か] ,$"
)
