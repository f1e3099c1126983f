# yaml-language-server: $schema=../../schemas/workflow.json
name: support-desk
description: One agent with a tool at each risk level, from a search to a refund, on real SQLite and files.
inputs:
  customer: {type: string, default: c-17, description: The id of the customer who is signed in}
  message: {type: string, default: "My desk lamp (order 1001) arrived broken. I would like my $30 back."}
budget: {model_calls: 8, tool_calls: 12, time: 5m}
# The model cannot see or set `customer`, so no message can give it access to another customer's orders.
x-own: &own {bind: {customer: "{{ inputs.customer }}"}}
tools:
  search_policy: {builtin: search_docs, description: Search the shop's policy., with: {folder: ./docs}, risk: safe}
  orders:
    <<: *own
    description: List this customer's orders.
    sql: select id, item, total, status, refunded, day from orders left join calendar on order_id = id where customer = :customer
    database: ./shop.db
    params: {customer: string}
    risk: read
  send_message: {<<: *own, python: ./desk.py:send_message, risk: write}
  move_delivery:
    <<: *own
    description: Move the delivery of an order that has not shipped. An empty result means that it cannot be moved.
    sql: >-
      update calendar set day = :day
      where order_id = (select id from orders where id = :order and customer = :customer and status = 'ordered')
      returning order_id, day
    database: ./shop.db
    params: {customer: string, order: integer, day: {type: string, format: date}}
    risk: destructive
  refund: {<<: *own, python: ./desk.py:refund, risk: critical, only_if: 0 < args.amount <= 200}
nodes:
  agent:
    system: >-
      You work at a shop's support desk. Check the orders and the policy before you change anything, and do only what
      the policy allows. Never say that something is done unless its tool said so; where a call is denied, say that
      plainly. Answer briefly, in the customer's language.
    prompt: "{{ inputs.message }}"
    history: conversation
    tools: [search_policy, orders, send_message, move_delivery, refund]
    explain: true
    max_steps: 8
