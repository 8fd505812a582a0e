"""The project that the manual's examples work on, and what the scripted agent does there."""

import json

from support.repos import commit, make_repo
from support.scripts import DOCUMENTS

PRICE = "(cents) => cents / 100"
# Each goal of the manual: its lane, the function that it writes, and what its acceptance test claims of that.
GOALS = {
    "Add a --json flag to the export command": (
        "export",
        '(items, flag) =>\n  flag === "--json" ? JSON.stringify(items) : items.join()',
        'f([1], "--json") === "[1]"',
    ),
    "Refuse orders for items that are out of stock": ("stock", "(want, have) => want <= have", "!f(2, 1)"),
    "Give a discount on large orders": ("discount", "(items) => (items >= 10 ? 0.1 : 0)", "f(10) > 0"),
    "Show prices in euros": ("euros", "(price) => `${price} EUR`", 'f(1) === "1 EUR"'),
    "Add up an order": ("total", "(prices) => prices.reduce((a, b) => a + b)", "f([1, 2]) === 3"),
    "price() drops the cents": ("price", PRICE, "f(199) === 1.99"),
}


def source(module, function):
    return {f"src/{module}.js": f"module.exports = {function};\n"}


def case(module, title, claim):
    return (
        'const assert = require("node:assert");\nconst { test } = require("node:test");\n'
        f'const f = require("../src/{module}");\n\ntest("{title}", () => {{\n  assert({claim});\n}});\n'
    )


def make_shop(folder):
    """Its newest commit is a fix that came with a test."""
    files = {
        "package.json": json.dumps({"scripts": {"test": "node --test"}}),
        "test/csv.test.js": case("export", "joins the items", 'f([1, 2]) === "1,2"'),
        **source("export", "(items) => items.join()"),
        **source("price", "(cents) => Math.floor(cents / 100)"),
    }
    fix = {"test/price.test.js": case("price", "keeps the cents", "f(150) === 1.5"), **source("price", PRICE)}
    commit(make_repo(folder, files), fix, "Keep the cents")
    return folder


def rehearse(script):
    for goal, (lane, function, claim) in GOALS.items():
        path = f"test/{lane}.test.js"
        answer = {
            "documents": DOCUMENTS,
            "acceptance": {"paths": [path], "checks": [{"name": lane, "command": ["node", "--test", path]}]},
            "lanes": [{"id": lane, "brief": f"{goal}.", "owned_paths": [f"src/{lane}.js"]}],
        }
        plan = {"write": {path: case(lane, goal, claim)}, "answer": answer}
        asks = [{"answer": {"question": "From how many items is an order large?"}}] * (lane == "discount")
        script.on("plan", *asks, plan, when=goal).on("code", {"write": source(lane, function)}, node=lane)
    script.on("node", {"answer": {"files": ["src/price.js"]}})
    script.on("plain", {"write": source("price", PRICE)})

    # The hand-written lanes.
    script.on("code", {"write": source("index", "(items) => new Set(items)")}, node="index")
    script.on("code", {"write": source("tax", "(price) => price * 1.2")}, node="rates")
    script.on("code", {"say": "Which template?", "exit": 10}, node="page")
    script.on(
        "code", {"write": source("web/page", 'require("../index")')}, node="page", when="existing template"
    )
    return script
