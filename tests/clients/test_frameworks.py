"""Each framework runs a tool loop through a wrapped client, long enough to need a cut."""

from itertools import pairwise

import pytest

from tests.clients.app import FACT, each_api, in_a_loop, wrapped
from tests.support import contract
from tests.support.provider import DEFAULT_TEXT, ToolCall

BUDGET = 2800
STEPS = 12
MODELS = {"chat": "gpt-5.4-mini", "responses": "gpt-6.2-sol", "messages": "claude-sonnet-5-6"}
TASK = "Survey every row of the garden."

each_style = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


def survey(row: int) -> str:
    """Lists what grows in a row."""
    return " ".join(f"Bed {bed} of row {row} has {bed + row} plants." for bed in range(20))


@pytest.fixture
def reports():
    return []


@pytest.fixture
def client(provider, api, reports):
    provider.thinking = True
    provider.script(*(ToolCall("survey", {"row": row}) for row in range(STEPS)))
    return wrapped(provider, api, asynchronous=True, reports=reports, max_prompt_tokens=BUDGET)


def assert_the_loop_was_kept(provider, api, reports, answer):
    assert answer == DEFAULT_TEXT
    assert (len(provider.requests), provider.refusals) == (STEPS + 1, [])
    for received in provider.requests:
        assert received.api == api
        assert received.tokens <= BUDGET
        assert FACT in received.text
        assert TASK in received.text
    bodies = [received.body for received in provider.requests]
    breaks = [not contract.extends(api, *pair) for pair in pairwise(bodies)]
    assert breaks == [bool(report.cut) for report in reports[1:]]
    assert 1 <= sum(breaks) < STEPS / 2


@each_style
@each_api
@in_a_loop
async def test_langchain(provider, api, client, reports, stream):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    shared = {"model": MODELS[api], "api_key": "unused", "base_url": provider.url, "streaming": stream}
    if api == "messages":
        model = ChatAnthropic(model=MODELS[api], streaming=stream, async_client=client, max_tokens=256)
    else:
        clients = {"root_async_client": client, "async_client": client.chat.completions}
        model = ChatOpenAI(**shared, **clients, use_responses_api=api == "responses")
    result = await create_agent(model, [survey]).ainvoke({"messages": [("user", TASK)]})
    assert_the_loop_was_kept(provider, api, reports, result["messages"][-1].text)


@each_style
@each_api
@in_a_loop
async def test_pydantic_ai(provider, api, client, reports, stream):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if api == "messages":
        model = AnthropicModel(MODELS[api], provider=AnthropicProvider(anthropic_client=client))
    else:
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        model = kind(MODELS[api], provider=OpenAIProvider(openai_client=client))
    agent = Agent(model, tools=[survey])
    if stream:
        async with agent.run_stream(TASK) as run:
            answer = await run.get_output()
    else:
        answer = (await agent.run(TASK)).output
    assert_the_loop_was_kept(provider, api, reports, answer)


@each_style
@pytest.mark.parametrize("api", ["chat", "responses"])
@in_a_loop
async def test_openai_agents_sdk(provider, api, client, reports, stream):
    import agents

    agents.set_tracing_disabled(True)
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    agent = agents.Agent(
        name="Gardener", model=kind(MODELS[api], client), tools=[agents.function_tool(survey)]
    )
    if stream:
        result = agents.Runner.run_streamed(agent, TASK, max_turns=STEPS + 1)
        async for _ in result.stream_events():
            pass
    else:
        result = await agents.Runner.run(agent, TASK, max_turns=STEPS + 1)
    assert_the_loop_was_kept(provider, api, reports, result.final_output)
