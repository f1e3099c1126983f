SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA runner;
CREATE TABLE runner.budgets (
    name text NOT NULL,
    version bigint NOT NULL,
    state text NOT NULL
);
CREATE TABLE runner.contents (
    digest text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE runner.events (
    number bigint NOT NULL,
    run text NOT NULL COLLATE pg_catalog."C",
    event text NOT NULL,
    once text,
    data text NOT NULL
);
ALTER TABLE runner.events ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME runner.events_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE SEQUENCE runner.fences
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE runner.files (
    digest text NOT NULL,
    run text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE runner.format (
    version integer
);
CREATE TABLE runner.leases (
    run text NOT NULL COLLATE pg_catalog."C",
    fence bigint NOT NULL,
    until timestamp with time zone NOT NULL,
    pid integer NOT NULL,
    written bigint NOT NULL
);
CREATE TABLE runner.lessons (
    number bigint NOT NULL,
    collection text NOT NULL,
    topic text NOT NULL,
    lesson text NOT NULL,
    kept timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE runner.lessons ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME runner.lessons_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE runner.runs (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    workflow text NOT NULL,
    thread text,
    status text NOT NULL,
    started text NOT NULL,
    changed bigint NOT NULL
);
ALTER TABLE runner.runs ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME runner.runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO runner.budgets VALUES ('526c078e9f14efcc181d7885', 2, '{"limits": {"tool_calls": 2.0}, "since": 1798198648.6784863, "holds": {}, "basis": {"inputs": {"to": "8393bc7851b353a984710e61"}, "rows": 2}, "spent": {"model_calls": 0, "tool_calls": 1, "input_tokens": 0, "output_tokens": 0, "usd": 0.0, "unpriced": false, "seconds": 0.0}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (1, '56073f36f02d5f1b', 'run.started', NULL, '{"time": "2026-12-25T11:37:28.685748Z", "run": "56073f36f02d5f1b", "event": "run.started", "workflow": "bills", "file": "bills.yaml", "inputs": {"to": "cy"}, "mock": false, "thread": null, "continues": null, "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null, "queue": null, "pool": "526c078e9f14efcc181d7885", "own_lessons": false}, "texts": {"bills.yaml": "name: bills\ninputs: {to: string}\ntools:\n  pay: {command: [sh, -c, ''echo \"$0 $1\" >> effects.txt'', \"{{ env.BANK }}\", \"{{ args.to }}\"], params: {to: string}}\nnodes:\n  paid: {tool: pay, args: {to: \"{{ inputs.to }}\"}}\n"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (2, '56073f36f02d5f1b', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.689077Z", "run": "56073f36f02d5f1b", "event": "node.started", "node": "paid", "path": "paid", "kind": "tool"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (3, '56073f36f02d5f1b', 'approval.requested', NULL, '{"time": "2026-12-25T11:37:28.689622Z", "run": "56073f36f02d5f1b", "event": "approval.requested", "node": "paid", "path": "paid", "id": "56073f36f02d5f1b-1", "key": "5460481fa5caae16c12ca012", "kind": "tool", "call": "1", "tool": "pay", "args": {"to": "cy"}, "risk": "write", "reason": null, "params": {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"], "additionalProperties": false}, "bound": [], "returns": null, "surroundings": {"env.BANK": "e18f9743eb0e19cde3c448e3"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (4, '56073f36f02d5f1b', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.691041Z", "run": "56073f36f02d5f1b", "event": "node.finished", "node": "paid", "path": "paid", "kind": "tool", "status": "paused", "seconds": 0.002}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (5, '56073f36f02d5f1b', 'run.finished', NULL, '{"time": "2026-12-25T11:37:28.691181Z", "run": "56073f36f02d5f1b", "event": "run.finished", "status": "paused", "output": null, "error": null, "pending": ["56073f36f02d5f1b-1"], "usage": {"model_calls": 0, "tool_calls": 0, "input_tokens": 0, "output_tokens": 0, "usd": 0.0, "seconds": 0.003}, "mock": false}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (6, '2539c0805f2e774e', 'run.started', NULL, '{"time": "2026-12-25T11:37:28.696966Z", "run": "2539c0805f2e774e", "event": "run.started", "workflow": "bills", "file": "bills.yaml", "inputs": {"to": "di"}, "mock": false, "thread": null, "continues": null, "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null, "queue": null, "pool": "526c078e9f14efcc181d7885", "own_lessons": false}, "texts": {"bills.yaml": "name: bills\ninputs: {to: string}\ntools:\n  pay: {command: [sh, -c, ''echo \"$0 $1\" >> effects.txt'', \"{{ env.BANK }}\", \"{{ args.to }}\"], params: {to: string}}\nnodes:\n  paid: {tool: pay, args: {to: \"{{ inputs.to }}\"}}\n"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (7, '2539c0805f2e774e', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.698426Z", "run": "2539c0805f2e774e", "event": "node.started", "node": "paid", "path": "paid", "kind": "tool"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (8, '2539c0805f2e774e', 'approval.requested', NULL, '{"time": "2026-12-25T11:37:28.698714Z", "run": "2539c0805f2e774e", "event": "approval.requested", "node": "paid", "path": "paid", "id": "2539c0805f2e774e-1", "key": "f7cf4cdd14925c663b9e5bce", "kind": "tool", "call": "1", "tool": "pay", "args": {"to": "di"}, "risk": "write", "reason": null, "params": {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"], "additionalProperties": false}, "bound": [], "returns": null, "surroundings": {"env.BANK": "e18f9743eb0e19cde3c448e3"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (9, '2539c0805f2e774e', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.699613Z", "run": "2539c0805f2e774e", "event": "node.finished", "node": "paid", "path": "paid", "kind": "tool", "status": "paused", "seconds": 0.0012}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (10, '2539c0805f2e774e', 'run.finished', NULL, '{"time": "2026-12-25T11:37:28.699733Z", "run": "2539c0805f2e774e", "event": "run.finished", "status": "paused", "output": null, "error": null, "pending": ["2539c0805f2e774e-1"], "usage": {"model_calls": 0, "tool_calls": 0, "input_tokens": 0, "output_tokens": 0, "usd": 0.0, "seconds": 0.002}, "mock": false}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (11, '56073f36f02d5f1b', 'approval.decided', '56073f36f02d5f1b-1', '{"time": "2026-12-25T11:37:28.741158Z", "run": "56073f36f02d5f1b", "event": "approval.decided", "node": "paid", "path": "paid", "call": "1", "id": "56073f36f02d5f1b-1", "kind": "tool", "tool": "pay", "args_before": {"to": "cy"}, "args": {"to": "cy"}, "decision": "approved", "by": "operator", "note": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (12, '56073f36f02d5f1b', 'run.resumed', NULL, '{"time": "2026-12-25T11:37:28.769065Z", "run": "56073f36f02d5f1b", "event": "run.resumed", "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null, "queue": null, "pool": "526c078e9f14efcc181d7885", "own_lessons": false}, "texts": {}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (13, '56073f36f02d5f1b', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.771795Z", "run": "56073f36f02d5f1b", "event": "node.started", "node": "paid", "path": "paid", "kind": "tool"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (14, '56073f36f02d5f1b', 'tool.called', NULL, '{"time": "2026-12-25T11:37:28.773635Z", "run": "56073f36f02d5f1b", "event": "tool.called", "node": "paid", "path": "paid", "call": "1", "tool": "pay", "args": {"to": "cy"}, "reason": null, "fingerprint": "01e8f1432d7a2cac89e38766", "risk": "write", "definition": "6b76efb5524c32362c1a6363", "surroundings": {"env.BANK": "e18f9743eb0e19cde3c448e3"}, "allowed_by": "operator", "attempt": 1}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (15, '56073f36f02d5f1b', 'tool.returned', NULL, '{"time": "2026-12-25T11:37:28.779155Z", "run": "56073f36f02d5f1b", "event": "tool.returned", "node": "paid", "path": "paid", "call": "1", "tool": "pay", "args": {"to": "cy"}, "reason": null, "fingerprint": "01e8f1432d7a2cac89e38766", "risk": "write", "definition": "6b76efb5524c32362c1a6363", "surroundings": {"env.BANK": "e18f9743eb0e19cde3c448e3"}, "result": "", "allowed_by": "operator", "attempt": 1, "seconds": 0.004}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (16, '56073f36f02d5f1b', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.780778Z", "run": "56073f36f02d5f1b", "event": "node.finished", "node": "paid", "path": "paid", "kind": "tool", "status": "ok", "result": "", "seconds": 0.009}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (17, '56073f36f02d5f1b', 'run.finished', NULL, '{"time": "2026-12-25T11:37:28.781082Z", "run": "56073f36f02d5f1b", "event": "run.finished", "status": "done", "output": "", "error": null, "pending": [], "usage": {"model_calls": 0, "tool_calls": 1, "input_tokens": 0, "output_tokens": 0, "usd": 0.0, "seconds": 0.013}, "mock": false}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (18, '2539c0805f2e774e', 'approval.decided', '2539c0805f2e774e-1', '{"time": "2026-12-25T11:37:28.815404Z", "run": "2539c0805f2e774e", "event": "approval.decided", "node": "paid", "path": "paid", "call": "1", "id": "2539c0805f2e774e-1", "kind": "tool", "tool": "pay", "args_before": {"to": "di"}, "args": {"to": "di"}, "decision": "approved", "by": "operator", "note": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (19, 'd550c563d968', 'run.started', NULL, '{"time": "2026-12-25T11:37:28.844177Z", "run": "d550c563d968", "event": "run.started", "workflow": "chat", "file": "chat.yaml", "inputs": {"say": "안녕"}, "mock": false, "thread": "t1", "continues": null, "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null, "queue": null, "pool": null, "own_lessons": false}, "texts": {"chat.yaml": "name: chat\ninputs: {say: string}\nnodes:\n  reply: {prompt: \"{{ inputs.say }}\", history: main}\n"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (20, 'd550c563d968', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.846933Z", "run": "d550c563d968", "event": "node.started", "node": "reply", "path": "reply", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (21, 'd550c563d968', 'model.called', NULL, '{"time": "2026-12-25T11:37:28.847484Z", "run": "d550c563d968", "event": "model.called", "node": "reply", "path": "reply", "step": 1, "fingerprint": "fb3a161020a5c3c7a536a32e", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"role": "user", "content": "안녕"}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (22, 'd550c563d968', 'model.replied', NULL, '{"time": "2026-12-25T11:37:28.852264Z", "run": "d550c563d968", "event": "model.replied", "node": "reply", "path": "reply", "step": 1, "fingerprint": "fb3a161020a5c3c7a536a32e", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "안녕하세요", "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.003}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (23, 'd550c563d968', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.853636Z", "run": "d550c563d968", "event": "node.finished", "node": "reply", "path": "reply", "kind": "prompt", "status": "ok", "result": "안녕하세요", "seconds": 0.0067}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (24, 'd550c563d968', 'run.finished', NULL, '{"time": "2026-12-25T11:37:28.853800Z", "run": "d550c563d968", "event": "run.finished", "status": "done", "output": "안녕하세요", "error": null, "pending": [], "usage": {"model_calls": 1, "tool_calls": 0, "input_tokens": 30, "output_tokens": 7, "usd": null, "seconds": 0.007}, "mock": false, "turns": {"main": [[{"role": "user", "content": "안녕"}, {"role": "assistant", "content": "안녕하세요"}]]}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (25, 'bf5989c141ab', 'run.started', NULL, '{"time": "2026-12-25T11:37:28.884607Z", "run": "bf5989c141ab", "event": "run.started", "workflow": "chat", "file": "chat.yaml", "inputs": {"say": "Note my key."}, "mock": false, "thread": "t1", "continues": "d550c563d968", "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null, "queue": null, "pool": null, "own_lessons": false}, "texts": {"chat.yaml": "name: chat\ninputs: {say: string}\nnodes:\n  reply: {prompt: \"{{ inputs.say }}\", history: main}\n"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (26, 'bf5989c141ab', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.887090Z", "run": "bf5989c141ab", "event": "node.started", "node": "reply", "path": "reply", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (27, 'bf5989c141ab', 'model.called', NULL, '{"time": "2026-12-25T11:37:28.887582Z", "run": "bf5989c141ab", "event": "model.called", "node": "reply", "path": "reply", "step": 1, "fingerprint": "caea8061316a650fb61ce629", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"from": 0, "to": 1}, {"role": "user", "content": "Note my key."}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (28, 'bf5989c141ab', 'model.replied', NULL, '{"time": "2026-12-25T11:37:28.891805Z", "run": "bf5989c141ab", "event": "model.replied", "node": "reply", "path": "reply", "step": 1, "fingerprint": "caea8061316a650fb61ce629", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "Noted: [secret:OPENAI_API_KEY]", "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.003}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (29, 'bf5989c141ab', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.893052Z", "run": "bf5989c141ab", "event": "node.finished", "node": "reply", "path": "reply", "kind": "prompt", "status": "ok", "result": "Noted: [secret:OPENAI_API_KEY]", "seconds": 0.006}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (30, 'bf5989c141ab', 'run.finished', NULL, '{"time": "2026-12-25T11:37:28.893182Z", "run": "bf5989c141ab", "event": "run.finished", "status": "done", "output": "Noted: [secret:OPENAI_API_KEY]", "error": null, "pending": [], "usage": {"model_calls": 1, "tool_calls": 0, "input_tokens": 30, "output_tokens": 7, "usd": null, "seconds": 0.006}, "mock": false, "turns": {"main": [[{"role": "user", "content": "Note my key."}, {"role": "assistant", "content": "Noted: [secret:OPENAI_API_KEY]"}]]}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (31, 'c81b70eba5c9', 'run.started', NULL, '{"time": "2026-12-25T11:37:28.935083Z", "run": "c81b70eba5c9", "event": "run.started", "workflow": "errand.yaml", "file": "errand.yaml", "inputs": {}, "mock": false, "thread": null, "continues": null, "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null, "queue": null, "pool": null, "own_lessons": false}, "texts": {"errand.yaml": "budget: {model_calls: 9}\ntools:\n  pay: {python: ./till.py:pay, approval: allow, ask_if: args.amount > 10}\nnodes:\n  plan:\n    loop: {max: 2, best: draft.score, nodes: {draft: {prompt: \"계획 {{ round }}\", returns: {score: integer}}}}\n  broken: {prompt: refused, after: plan, on_error: continue}\n  gate: {ask: \"Go on with {{ plan.score }}?\", choices: [yes, no]}\n  agent: {prompt: Settle up., tools: [pay]}\noutput: [\"{{ plan.score }}\", \"{{ meta.broken.status }}\", \"{{ gate }}\", \"{{ agent }}\"]\n"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (32, 'c81b70eba5c9', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.939326Z", "run": "c81b70eba5c9", "event": "node.started", "node": "plan", "path": "plan", "kind": "loop"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (33, 'c81b70eba5c9', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.939498Z", "run": "c81b70eba5c9", "event": "node.started", "node": "draft", "path": "plan[1]/draft", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (34, 'c81b70eba5c9', 'model.called', NULL, '{"time": "2026-12-25T11:37:28.940261Z", "run": "c81b70eba5c9", "event": "model.called", "node": "draft", "path": "plan[1]/draft", "step": 1, "fingerprint": "e5d6ecc12a02dcca022445d0", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"role": "system", "content": "Give your answer as JSON that fits this JSON Schema, with nothing around it:\n{\"type\": \"object\", \"properties\": {\"score\": {\"type\": \"integer\"}}, \"required\": [\"score\"], \"additionalProperties\": false}"}, {"role": "user", "content": "계획 1"}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (35, 'c81b70eba5c9', 'model.replied', NULL, '{"time": "2026-12-25T11:37:28.945121Z", "run": "c81b70eba5c9", "event": "model.replied", "node": "draft", "path": "plan[1]/draft", "step": 1, "fingerprint": "e5d6ecc12a02dcca022445d0", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "{\"score\": 7}", "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.003}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (36, 'c81b70eba5c9', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.946504Z", "run": "c81b70eba5c9", "event": "node.finished", "node": "draft", "path": "plan[1]/draft", "kind": "prompt", "status": "ok", "result": {"score": 7}, "seconds": 0.007}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (37, 'c81b70eba5c9', 'round.finished', NULL, '{"time": "2026-12-25T11:37:28.946662Z", "run": "c81b70eba5c9", "event": "round.finished", "node": "plan", "path": "plan[1]", "round": 1, "score": 7, "passed": false, "result": {"score": 7}, "kept": 1}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (38, 'c81b70eba5c9', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.946760Z", "run": "c81b70eba5c9", "event": "node.started", "node": "draft", "path": "plan[2]/draft", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (39, 'c81b70eba5c9', 'model.called', NULL, '{"time": "2026-12-25T11:37:28.947126Z", "run": "c81b70eba5c9", "event": "model.called", "node": "draft", "path": "plan[2]/draft", "step": 1, "fingerprint": "727473032f3e788a95c6634a", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"from": 0, "to": 0}, {"role": "user", "content": "계획 2"}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (40, 'c81b70eba5c9', 'model.replied', NULL, '{"time": "2026-12-25T11:37:28.950025Z", "run": "c81b70eba5c9", "event": "model.replied", "node": "draft", "path": "plan[2]/draft", "step": 1, "fingerprint": "727473032f3e788a95c6634a", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "{\"score\": 3}", "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.002}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (41, 'c81b70eba5c9', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.951384Z", "run": "c81b70eba5c9", "event": "node.finished", "node": "draft", "path": "plan[2]/draft", "kind": "prompt", "status": "ok", "result": {"score": 3}, "seconds": 0.0046}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (42, 'c81b70eba5c9', 'round.finished', NULL, '{"time": "2026-12-25T11:37:28.951560Z", "run": "c81b70eba5c9", "event": "round.finished", "node": "plan", "path": "plan[2]", "round": 2, "score": 3, "passed": false, "result": {"score": 3}, "kept": 1}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (43, 'c81b70eba5c9', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.951619Z", "run": "c81b70eba5c9", "event": "node.finished", "node": "plan", "path": "plan", "kind": "loop", "status": "ok", "result": {"score": 7}, "stopped": "max", "rounds": 2, "kept": 1, "seconds": 0.0123}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (44, 'c81b70eba5c9', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.951695Z", "run": "c81b70eba5c9", "event": "node.started", "node": "broken", "path": "broken", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (45, 'c81b70eba5c9', 'model.called', NULL, '{"time": "2026-12-25T11:37:28.952006Z", "run": "c81b70eba5c9", "event": "model.called", "node": "broken", "path": "broken", "step": 1, "fingerprint": "174c4f700161c76046abe3b9", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"role": "user", "content": "refused"}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (46, 'c81b70eba5c9', 'model.failed', NULL, '{"time": "2026-12-25T11:37:28.954929Z", "run": "c81b70eba5c9", "event": "model.failed", "node": "broken", "path": "broken", "step": 1, "fingerprint": "174c4f700161c76046abe3b9", "model": "openai/fake", "alias": "default", "attempt": 1, "error": "http://127.0.0.1:40011/v1 answered 400 (refused); check the model''s name and settings", "seconds": 0.001}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (47, 'c81b70eba5c9', 'error.caught', NULL, '{"time": "2026-12-25T11:37:28.956457Z", "run": "c81b70eba5c9", "event": "error.caught", "node": "broken", "path": "broken", "fingerprint": "4db7bf408c9353068f6e1c04", "origin": "broken", "error": "openai/fake failed: http://127.0.0.1:40011/v1 answered 400 (refused); check the model''s name and settings", "meta": {"status": "ok", "error": null, "errors": [], "stopped": null, "rounds": null, "kept": null, "steps": []}, "turns": {}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (48, 'c81b70eba5c9', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.957284Z", "run": "c81b70eba5c9", "event": "node.finished", "node": "broken", "path": "broken", "kind": "prompt", "status": "failed", "error": "openai/fake failed: http://127.0.0.1:40011/v1 answered 400 (refused); check the model''s name and settings", "seconds": 0.0056}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (49, 'c81b70eba5c9', 'node.started', NULL, '{"time": "2026-12-25T11:37:28.957494Z", "run": "c81b70eba5c9", "event": "node.started", "node": "gate", "path": "gate", "kind": "ask"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (50, 'c81b70eba5c9', 'approval.requested', NULL, '{"time": "2026-12-25T11:37:28.957673Z", "run": "c81b70eba5c9", "event": "approval.requested", "node": "gate", "path": "gate", "id": "c81b70eba5c9-1", "key": "423158ce150ef519e9094fa2", "kind": "ask", "question": "Go on with 7?", "choices": ["yes", "no"], "returns": {"enum": ["yes", "no"]}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (51, 'c81b70eba5c9', 'node.finished', NULL, '{"time": "2026-12-25T11:37:28.958592Z", "run": "c81b70eba5c9", "event": "node.finished", "node": "gate", "path": "gate", "kind": "ask", "status": "paused", "seconds": 0.0011}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (52, 'c81b70eba5c9', 'run.finished', NULL, '{"time": "2026-12-25T11:37:28.958721Z", "run": "c81b70eba5c9", "event": "run.finished", "status": "paused", "output": null, "error": null, "pending": ["c81b70eba5c9-1"], "usage": {"model_calls": 2, "tool_calls": 0, "input_tokens": 60, "output_tokens": 14, "usd": null, "seconds": 0.02}, "mock": false}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (53, 'c81b70eba5c9', 'approval.decided', 'c81b70eba5c9-1', '{"time": "2026-12-25T11:37:28.978877Z", "run": "c81b70eba5c9", "event": "approval.decided", "node": "gate", "path": "gate", "id": "c81b70eba5c9-1", "kind": "ask", "decision": "approved", "by": "operator", "note": null, "value": "yes"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (54, 'c81b70eba5c9', 'run.resumed', NULL, '{"time": "2026-12-25T11:37:29.024284Z", "run": "c81b70eba5c9", "event": "run.resumed", "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null, "queue": null, "pool": null, "own_lessons": false}, "texts": {}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (55, 'c81b70eba5c9', 'node.started', NULL, '{"time": "2026-12-25T11:37:29.029405Z", "run": "c81b70eba5c9", "event": "node.started", "node": "gate", "path": "gate", "kind": "ask"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (56, 'c81b70eba5c9', 'node.finished', NULL, '{"time": "2026-12-25T11:37:29.029606Z", "run": "c81b70eba5c9", "event": "node.finished", "node": "gate", "path": "gate", "kind": "ask", "status": "ok", "result": "yes", "seconds": 0.0002}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (57, 'c81b70eba5c9', 'node.started', NULL, '{"time": "2026-12-25T11:37:29.029805Z", "run": "c81b70eba5c9", "event": "node.started", "node": "agent", "path": "agent", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (58, 'c81b70eba5c9', 'model.called', NULL, '{"time": "2026-12-25T11:37:29.030685Z", "run": "c81b70eba5c9", "event": "model.called", "node": "agent", "path": "agent", "step": 1, "fingerprint": "d7a5aa1ed639251d8d8635f6", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"role": "user", "content": "Settle up."}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (59, 'c81b70eba5c9', 'model.replied', NULL, '{"time": "2026-12-25T11:37:29.035686Z", "run": "c81b70eba5c9", "event": "model.replied", "node": "agent", "path": "agent", "step": 1, "fingerprint": "d7a5aa1ed639251d8d8635f6", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "Both are owed.", "calls": [{"id": "call_0", "name": "pay", "arguments": "{\"to\": \"ann\", \"amount\": 5}"}, {"id": "call_1", "name": "pay", "arguments": "{\"to\": \"bo\", \"amount\": 50}"}], "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.003}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (60, 'c81b70eba5c9', 'tool.called', NULL, '{"time": "2026-12-25T11:37:29.038127Z", "run": "c81b70eba5c9", "event": "tool.called", "node": "agent", "path": "agent", "call": "1.1", "tool": "pay", "args": {"to": "ann", "amount": 5}, "reason": "Both are owed.", "fingerprint": "74039a0dd6c9c14caaffab8b", "risk": "write", "definition": "ecec43bd2d7cb0aa7c31ea19", "allowed_by": "policy", "attempt": 1}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (61, 'c81b70eba5c9', 'tool.returned', NULL, '{"time": "2026-12-25T11:37:29.040318Z", "run": "c81b70eba5c9", "event": "tool.returned", "node": "agent", "path": "agent", "call": "1.1", "tool": "pay", "args": {"to": "ann", "amount": 5}, "reason": "Both are owed.", "fingerprint": "74039a0dd6c9c14caaffab8b", "risk": "write", "definition": "ecec43bd2d7cb0aa7c31ea19", "result": "paid ann 5", "allowed_by": "policy", "attempt": 1, "seconds": 0.001}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (62, 'c81b70eba5c9', 'approval.requested', NULL, '{"time": "2026-12-25T11:37:29.041781Z", "run": "c81b70eba5c9", "event": "approval.requested", "node": "agent", "path": "agent", "id": "c81b70eba5c9-2", "key": "ff78227a8f6e2553c41adc78", "kind": "tool", "call": "1.2", "tool": "pay", "args": {"to": "bo", "amount": 50}, "risk": "write", "reason": "Both are owed.", "params": {"required": ["to", "amount"], "additionalProperties": false, "properties": {"to": {"type": "string"}, "amount": {"type": "integer"}}, "type": "object"}, "bound": [], "returns": {"type": "string"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (63, 'c81b70eba5c9', 'node.finished', NULL, '{"time": "2026-12-25T11:37:29.043258Z", "run": "c81b70eba5c9", "event": "node.finished", "node": "agent", "path": "agent", "kind": "prompt", "status": "paused", "seconds": 0.0134}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (64, 'c81b70eba5c9', 'run.finished', NULL, '{"time": "2026-12-25T11:37:29.043352Z", "run": "c81b70eba5c9", "event": "run.finished", "status": "paused", "output": null, "error": null, "pending": ["c81b70eba5c9-2"], "usage": {"model_calls": 3, "tool_calls": 1, "input_tokens": 90, "output_tokens": 21, "usd": null, "seconds": 0.036}, "mock": false}');
INSERT INTO runner.format VALUES (1);
INSERT INTO runner.lessons OVERRIDING SYSTEM VALUE VALUES (1, 'errand', '', '영수증을 먼저 확인한다', '2026-12-25 11:37:29.101811+00');
INSERT INTO runner.runs OVERRIDING SYSTEM VALUE VALUES (2, '2539c0805f2e774e', 'bills', NULL, 'paused', '2026-12-25T11:37:28.696966Z', 10);
INSERT INTO runner.runs OVERRIDING SYSTEM VALUE VALUES (1, '56073f36f02d5f1b', 'bills', NULL, 'done', '2026-12-25T11:37:28.685748Z', 17);
INSERT INTO runner.runs OVERRIDING SYSTEM VALUE VALUES (3, 'd550c563d968', 'chat', 't1', 'done', '2026-12-25T11:37:28.844177Z', 24);
INSERT INTO runner.runs OVERRIDING SYSTEM VALUE VALUES (4, 'bf5989c141ab', 'chat', 't1', 'done', '2026-12-25T11:37:28.884607Z', 30);
INSERT INTO runner.runs OVERRIDING SYSTEM VALUE VALUES (5, 'c81b70eba5c9', 'errand.yaml', NULL, 'paused', '2026-12-25T11:37:28.935083Z', 64);
SELECT pg_catalog.setval('runner.events_number_seq', 70, true);
SELECT pg_catalog.setval('runner.fences', 9, true);
SELECT pg_catalog.setval('runner.lessons_number_seq', 1, true);
SELECT pg_catalog.setval('runner.runs_number_seq', 6, true);
ALTER TABLE ONLY runner.budgets
    ADD CONSTRAINT budgets_pkey PRIMARY KEY (name);
ALTER TABLE ONLY runner.contents
    ADD CONSTRAINT contents_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY runner.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (number);
ALTER TABLE ONLY runner.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (digest, run);
ALTER TABLE ONLY runner.leases
    ADD CONSTRAINT leases_fence_key UNIQUE (fence);
ALTER TABLE ONLY runner.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (run);
ALTER TABLE ONLY runner.lessons
    ADD CONSTRAINT lessons_pkey PRIMARY KEY (number);
ALTER TABLE ONLY runner.runs
    ADD CONSTRAINT runs_id_key UNIQUE (id);
ALTER TABLE ONLY runner.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (number);
CREATE INDEX events_of_run ON runner.events USING btree (run, number);
CREATE UNIQUE INDEX events_once ON runner.events USING btree (once) WHERE (once IS NOT NULL);
CREATE INDEX files_of_run ON runner.files USING btree (run);
CREATE INDEX lessons_of_collection ON runner.lessons USING hash (collection);
CREATE INDEX runs_by_status ON runner.runs USING btree (status, number);
CREATE INDEX runs_of_thread ON runner.runs USING btree (thread, workflow, changed) WHERE (thread IS NOT NULL);
CREATE INDEX runs_of_workflow ON runner.runs USING btree (workflow, number);
ALTER TABLE ONLY runner.files
    ADD CONSTRAINT files_digest_fkey FOREIGN KEY (digest) REFERENCES runner.contents(digest);
