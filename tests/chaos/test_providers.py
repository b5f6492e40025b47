"""What the chaos run's model notes for the checker."""

from random import Random

from tests.chaos.journal import Journal
from tests.chaos.providers import providers
from tests.chaos.users import call
from tests.support import Chat


async def test_a_sub_agents_prompt_is_not_noted_as_its_conversations(start):
    journal = Journal()
    async with providers(journal, Random(1)) as made:
        # Without the tool that its prompt names, as after a revoke.
        wiki = made.toolkits["wiki"]
        wiki.remove_tool("write")
        stack = await start(model=made.model.config("chat"), toolkits={"wiki": wiki.config(mode="delegate")})
        await stack.client.connect("ada", "wiki", token=wiki.issue_token())
        chat = await Chat.open(stack)

        await chat.say(call("delegate_wiki", "said-0-0-0"))

        assert await chat.outcomes() == ["ok"]
        assert [prompt.said for prompt in journal.prompts] == [[(0, 0)]] * 2
