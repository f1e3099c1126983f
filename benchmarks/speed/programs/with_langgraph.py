"""LangGraph with its SQLite checkpointer, at the default durability. Only the fan-out needs the async API."""

import asyncio
import operator
import sys
import uuid
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

model = ChatOpenAI(model="gpt-4o-mini")
workload = sys.argv[1]
count = int(sys.argv[2])
config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": count + 10}


class Chain(TypedDict):
    text: str
    steps: int


class Fan(TypedDict):
    texts: Annotated[list[str], operator.add]


class Item(TypedDict):
    item: int


def hello(state: Chain) -> dict:
    return {"text": model.invoke("Say hello.").content}


def step(state: Chain) -> dict:
    return {"text": model.invoke(f"Go on from {state['text']}.").content, "steps": state["steps"] + 1}


async def describe(state: Item) -> dict:
    return {"texts": [(await model.ainvoke(f"Describe item {state['item']}.")).content]}


def chain() -> str:
    from langgraph.checkpoint.sqlite import SqliteSaver

    graph = StateGraph(Chain).add_node("ask", hello if workload == "one" else step).add_edge(START, "ask")
    if workload == "loop":
        graph.add_conditional_edges("ask", lambda state: "ask" if state["steps"] < count else END)
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        return graph.compile(checkpointer=saver).invoke({"text": "start", "steps": 0}, config)["text"]


async def fan() -> str:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    graph = StateGraph(Fan).add_node("describe", describe)
    graph.add_conditional_edges(START, lambda state: [Send("describe", {"item": item}) for item in range(count)])
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        return " ".join((await graph.compile(checkpointer=saver).ainvoke({"texts": []}, config))["texts"])


print(asyncio.run(fan()) if workload == "fan" else chain())
