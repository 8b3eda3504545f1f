"""Repositories as a new user of canaryone would have them."""

import json

RULES = {
    "price": {"input": 1, "output": 2},
    "rules": [
        {"when": {"system": "sentence"}, "say": "Checks a [b]refund[/b].\n- name: injected\x1b[2J"},
        {"when": {"system": "Refund within 30 days"}, "say": "You get a refund."},
        {"say": "No."},
    ],
}

PYTHON_APP = {
    "requirements.txt": "openai\npytest\n",
    "prompts/system.md": "Refund within 30 days.\n",
    "shop/__init__.py": "",
    "shop/support.py": """
        import os
        from pathlib import Path

        from openai import OpenAI


        def answer(question):
            client = OpenAI(base_url=os.getenv("SHOP_LLM_URL"), api_key=os.environ["SHOP_LLM_KEY"])
            system = (Path(__file__).parents[1] / "prompts" / "system.md").read_text()
            messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
            return client.chat.completions.create(model="small", messages=messages).choices[0].message.content


        def order_id(number):
            return f"A-{number}"
    """,
    "tests/test_refund.py": """
        from shop.support import answer


        def test_refund():
            assert "refund" in answer("It broke.")
    """,
    "tests/test_ids.py": """
        from shop.support import order_id


        def test_order_id():
            assert order_id(1) == "A-1"
    """,
}

NODE_TEST = """
    import assert from "node:assert";
    import test from "node:test";
    import { answer } from "../src/support.js";

    test("refund", async () => {
      assert.match(await answer("It broke."), /refund/);
    });
"""


def node_app(sdk):
    """`sdk` is the version or the folder of @anthropic-ai/sdk."""
    return {
        ".gitignore": "node_modules/\n",
        "package.json": json.dumps(
            {"name": "shop", "type": "module", "dependencies": {"@anthropic-ai/sdk": sdk}}
        ),
        "prompts/system.md": "Refund within 30 days.\n",
        "src/support.js": """
            import { readFileSync } from "node:fs";
            import Anthropic from "@anthropic-ai/sdk";

            const client = new Anthropic();

            export async function answer(content) {
              const system = readFileSync(new URL("../prompts/system.md", import.meta.url), "utf8");
              const messages = [{ role: "user", content }];
              const request = { model: "small", max_tokens: 99, system, messages };
              const reply = await client.messages.create(request);
              return reply.content[0].text;
            }
        """,
        "test/refund.test.js": NODE_TEST,
    }


MONOREPO = {
    "apps/help desk/package.json": '{"name": "desk", "type": "module"}',
    "apps/help desk/src/support.js": """
        export async function answer(content) {
          const messages = [{ role: "system", content: "Refund within 30 days." }, { role: "user", content }];
          const reply = await fetch(`${process.env.DESK_LLM_URL}/chat/completions`, {
            method: "POST",
            headers: { authorization: `Bearer ${process.env.DESK_LLM_KEY}` },
            body: JSON.stringify({ model: "small", messages }),
          });
          return (await reply.json()).choices[0].message.content;
        }
    """,
    "apps/help desk/test/it's $HOME.test.js": NODE_TEST,
    "services/triage/requirements.txt": "openai\npytest\n",
    "services/triage/triage.py": """
        from openai import OpenAI


        def label(text):
            client = OpenAI(base_url="https://llm.example.test/v1")
            return client.responses.create(model="small", input=text).output_text
    """,
    "services/triage/test_label.py": """
        from triage import label


        def test_label():
            assert label("It broke.")
    """,
    "services/triage/test_offline.py": """
        from unittest.mock import patch

        from triage import label


        @patch("triage.OpenAI")
        def test_label(sdk):
            assert label("It broke.")
    """,
}


def fill(project, files):
    for name, content in {"rules.yaml": RULES, **files}.items():
        project.write(name, content)
    project.commit()
    return project
