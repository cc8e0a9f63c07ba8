"""The request for a model call of our own, such as a summary, and the text of its reply."""

from ctxkeeper.calls import ModelCall
from ctxkeeper.errors import CtxKeeperError
from ctxkeeper.formats import Api
from ctxkeeper.formats.json import Json
from ctxkeeper.formats.replies import Ending, ending_of, reply_text

# Our own calls are attributed and routed like the app's.
_INHERITED_FIELDS = ("user", "safety_identifier", "inference_geo", "provider")


def own_request(api: Api, call: ModelCall, app_body: Json) -> Json:
    body = {"model": call.model, **{key: app_body[key] for key in _INHERITED_FIELDS if key in app_body}}
    question = {"role": "user", "content": call.text}
    if api == "messages":
        return {**body, "system": call.instructions, "messages": [question], "max_tokens": call.max_tokens}
    messages = [{"role": "system", "content": call.instructions}, question]
    if api == "responses":
        return {**body, "input": messages, "max_output_tokens": call.max_tokens, "store": False}
    # OpenAI's newer models refuse the old name, and some compatible servers the new one.
    limit = "max_tokens" if "max_tokens" in app_body else "max_completion_tokens"
    return {**body, "messages": messages, limit: call.max_tokens}


def whole_text(api: Api, reply: Json) -> str:
    whole, text = ending_of(api, reply) is Ending.FINISHED, reply_text(api, reply).strip()
    if not (whole and text):
        raise CtxKeeperError(f"The reply to our own call was {'empty' if whole else 'cut off'}.")
    return text
