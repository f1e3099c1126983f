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
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (1, '60a0c32ad9b5', 'run.started', NULL, '{"time": "2026-12-25T07:41:09.291543Z", "run": "60a0c32ad9b5", "event": "run.started", "workflow": "chat", "file": "chat.yaml", "inputs": {"say": "안녕"}, "mock": false, "thread": "t1", "continues": null, "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null}, "texts": {"chat.yaml": "name: chat\ninputs: {say: string}\nnodes:\n  reply: {prompt: \"{{ inputs.say }}\", history: main}\n"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (2, '60a0c32ad9b5', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.292280Z", "run": "60a0c32ad9b5", "event": "node.started", "node": "reply", "path": "reply", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (3, '60a0c32ad9b5', 'model.called', NULL, '{"time": "2026-12-25T07:41:09.298815Z", "run": "60a0c32ad9b5", "event": "model.called", "node": "reply", "path": "reply", "step": 1, "fingerprint": "fb3a161020a5c3c7a536a32e", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"role": "user", "content": "안녕"}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (4, '60a0c32ad9b5', 'model.replied', NULL, '{"time": "2026-12-25T07:41:09.330470Z", "run": "60a0c32ad9b5", "event": "model.replied", "node": "reply", "path": "reply", "step": 1, "fingerprint": "fb3a161020a5c3c7a536a32e", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "안녕하세요", "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.031}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (5, '60a0c32ad9b5', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.330900Z", "run": "60a0c32ad9b5", "event": "node.finished", "node": "reply", "path": "reply", "kind": "prompt", "status": "ok", "result": "안녕하세요", "seconds": 0.0386}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (6, '60a0c32ad9b5', 'run.finished', NULL, '{"time": "2026-12-25T07:41:09.331089Z", "run": "60a0c32ad9b5", "event": "run.finished", "status": "done", "output": "안녕하세요", "error": null, "pending": [], "usage": {"model_calls": 1, "tool_calls": 0, "input_tokens": 30, "output_tokens": 7, "usd": null, "seconds": 0.039}, "mock": false, "turns": {"main": [[{"role": "user", "content": "안녕"}, {"role": "assistant", "content": "안녕하세요"}]]}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (7, 'b813cbe1a78e', 'run.started', NULL, '{"time": "2026-12-25T07:41:09.337694Z", "run": "b813cbe1a78e", "event": "run.started", "workflow": "chat", "file": "chat.yaml", "inputs": {"say": "Note my key."}, "mock": false, "thread": "t1", "continues": "60a0c32ad9b5", "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null}, "texts": {"chat.yaml": "name: chat\ninputs: {say: string}\nnodes:\n  reply: {prompt: \"{{ inputs.say }}\", history: main}\n"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (8, 'b813cbe1a78e', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.338594Z", "run": "b813cbe1a78e", "event": "node.started", "node": "reply", "path": "reply", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (9, 'b813cbe1a78e', 'model.called', NULL, '{"time": "2026-12-25T07:41:09.340279Z", "run": "b813cbe1a78e", "event": "model.called", "node": "reply", "path": "reply", "step": 1, "fingerprint": "caea8061316a650fb61ce629", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"from": 0, "to": 1}, {"role": "user", "content": "Note my key."}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (10, 'b813cbe1a78e', 'model.replied', NULL, '{"time": "2026-12-25T07:41:09.342761Z", "run": "b813cbe1a78e", "event": "model.replied", "node": "reply", "path": "reply", "step": 1, "fingerprint": "caea8061316a650fb61ce629", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "Noted: [secret:OPENAI_API_KEY]", "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.002}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (11, 'b813cbe1a78e', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.343002Z", "run": "b813cbe1a78e", "event": "node.finished", "node": "reply", "path": "reply", "kind": "prompt", "status": "ok", "result": "Noted: [secret:OPENAI_API_KEY]", "seconds": 0.0044}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (12, 'b813cbe1a78e', 'run.finished', NULL, '{"time": "2026-12-25T07:41:09.343151Z", "run": "b813cbe1a78e", "event": "run.finished", "status": "done", "output": "Noted: [secret:OPENAI_API_KEY]", "error": null, "pending": [], "usage": {"model_calls": 1, "tool_calls": 0, "input_tokens": 30, "output_tokens": 7, "usd": null, "seconds": 0.005}, "mock": false, "turns": {"main": [[{"role": "user", "content": "Note my key."}, {"role": "assistant", "content": "Noted: [secret:OPENAI_API_KEY]"}]]}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (13, '1692c9682d59', 'run.started', NULL, '{"time": "2026-12-25T07:41:09.377467Z", "run": "1692c9682d59", "event": "run.started", "workflow": "errand.yaml", "file": "errand.yaml", "inputs": {}, "mock": false, "thread": null, "continues": null, "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null}, "texts": {"errand.yaml": "budget: {model_calls: 9}\ntools:\n  pay: {python: ./till.py:pay, approval: allow, ask_if: args.amount > 10}\nnodes:\n  plan:\n    loop: {max: 2, best: draft.score, nodes: {draft: {prompt: \"계획 {{ round }}\", returns: {score: integer}}}}\n  broken: {prompt: refused, after: plan, on_error: continue}\n  gate: {ask: \"Go on with {{ plan.score }}?\", choices: [yes, no]}\n  agent: {prompt: Settle up., tools: [pay]}\noutput: [\"{{ plan.score }}\", \"{{ meta.broken.status }}\", \"{{ gate }}\", \"{{ agent }}\"]\n"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (14, '1692c9682d59', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.378738Z", "run": "1692c9682d59", "event": "node.started", "node": "plan", "path": "plan", "kind": "loop"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (15, '1692c9682d59', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.378927Z", "run": "1692c9682d59", "event": "node.started", "node": "draft", "path": "plan[1]/draft", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (16, '1692c9682d59', 'model.called', NULL, '{"time": "2026-12-25T07:41:09.379380Z", "run": "1692c9682d59", "event": "model.called", "node": "draft", "path": "plan[1]/draft", "step": 1, "fingerprint": "e5d6ecc12a02dcca022445d0", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"role": "system", "content": "Give your answer as JSON that fits this JSON Schema, with nothing around it:\n{\"type\": \"object\", \"properties\": {\"score\": {\"type\": \"integer\"}}, \"required\": [\"score\"], \"additionalProperties\": false}"}, {"role": "user", "content": "계획 1"}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (17, '1692c9682d59', 'model.replied', NULL, '{"time": "2026-12-25T07:41:09.382000Z", "run": "1692c9682d59", "event": "model.replied", "node": "draft", "path": "plan[1]/draft", "step": 1, "fingerprint": "e5d6ecc12a02dcca022445d0", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "{\"score\": 7}", "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.002}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (18, '1692c9682d59', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.382575Z", "run": "1692c9682d59", "event": "node.finished", "node": "draft", "path": "plan[1]/draft", "kind": "prompt", "status": "ok", "result": {"score": 7}, "seconds": 0.0036}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (19, '1692c9682d59', 'round.finished', NULL, '{"time": "2026-12-25T07:41:09.382863Z", "run": "1692c9682d59", "event": "round.finished", "node": "plan", "path": "plan[1]", "round": 1, "score": 7, "passed": false}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (20, '1692c9682d59', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.383147Z", "run": "1692c9682d59", "event": "node.started", "node": "draft", "path": "plan[2]/draft", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (21, '1692c9682d59', 'model.called', NULL, '{"time": "2026-12-25T07:41:09.383760Z", "run": "1692c9682d59", "event": "model.called", "node": "draft", "path": "plan[2]/draft", "step": 1, "fingerprint": "727473032f3e788a95c6634a", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"from": 0, "to": 0}, {"role": "user", "content": "계획 2"}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (22, '1692c9682d59', 'model.replied', NULL, '{"time": "2026-12-25T07:41:09.385399Z", "run": "1692c9682d59", "event": "model.replied", "node": "draft", "path": "plan[2]/draft", "step": 1, "fingerprint": "727473032f3e788a95c6634a", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "{\"score\": 3}", "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.001}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (23, '1692c9682d59', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.385791Z", "run": "1692c9682d59", "event": "node.finished", "node": "draft", "path": "plan[2]/draft", "kind": "prompt", "status": "ok", "result": {"score": 3}, "seconds": 0.0026}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (24, '1692c9682d59', 'round.finished', NULL, '{"time": "2026-12-25T07:41:09.385976Z", "run": "1692c9682d59", "event": "round.finished", "node": "plan", "path": "plan[2]", "round": 2, "score": 3, "passed": false}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (25, '1692c9682d59', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.386083Z", "run": "1692c9682d59", "event": "node.finished", "node": "plan", "path": "plan", "kind": "loop", "status": "ok", "result": {"score": 7}, "stopped": "max", "rounds": 2, "kept": 1, "seconds": 0.0073}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (26, '1692c9682d59', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.386183Z", "run": "1692c9682d59", "event": "node.started", "node": "broken", "path": "broken", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (27, '1692c9682d59', 'model.called', NULL, '{"time": "2026-12-25T07:41:09.386462Z", "run": "1692c9682d59", "event": "model.called", "node": "broken", "path": "broken", "step": 1, "fingerprint": "174c4f700161c76046abe3b9", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"role": "user", "content": "refused"}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (28, '1692c9682d59', 'model.failed', NULL, '{"time": "2026-12-25T07:41:09.387537Z", "run": "1692c9682d59", "event": "model.failed", "node": "broken", "path": "broken", "step": 1, "fingerprint": "174c4f700161c76046abe3b9", "model": "openai/fake", "alias": "default", "attempt": 1, "error": "http://127.0.0.1:33517/v1 answered 400 (refused); check the model''s name and settings", "seconds": 0.001}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (29, '1692c9682d59', 'error.caught', NULL, '{"time": "2026-12-25T07:41:09.387914Z", "run": "1692c9682d59", "event": "error.caught", "node": "broken", "path": "broken", "fingerprint": "d07cb33ccd43f03a61b8dce4", "origin": "broken", "error": "openai/fake failed: http://127.0.0.1:33517/v1 answered 400 (refused); check the model''s name and settings", "meta": {"status": "ok", "error": null, "errors": [], "stopped": null, "rounds": null, "kept": null, "steps": []}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (30, '1692c9682d59', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.388064Z", "run": "1692c9682d59", "event": "node.finished", "node": "broken", "path": "broken", "kind": "prompt", "status": "failed", "error": "openai/fake failed: http://127.0.0.1:33517/v1 answered 400 (refused); check the model''s name and settings", "seconds": 0.0019}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (31, '1692c9682d59', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.388311Z", "run": "1692c9682d59", "event": "node.started", "node": "gate", "path": "gate", "kind": "ask"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (32, '1692c9682d59', 'approval.requested', NULL, '{"time": "2026-12-25T07:41:09.388550Z", "run": "1692c9682d59", "event": "approval.requested", "node": "gate", "path": "gate", "id": "1692c9682d59-1", "key": "423158ce150ef519e9094fa2", "kind": "ask", "question": "Go on with 7?", "choices": ["yes", "no"], "returns": {"enum": ["yes", "no"]}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (33, '1692c9682d59', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.388672Z", "run": "1692c9682d59", "event": "node.finished", "node": "gate", "path": "gate", "kind": "ask", "status": "paused", "seconds": 0.0004}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (34, '1692c9682d59', 'run.finished', NULL, '{"time": "2026-12-25T07:41:09.388828Z", "run": "1692c9682d59", "event": "run.finished", "status": "paused", "output": null, "error": null, "pending": ["1692c9682d59-1"], "usage": {"model_calls": 2, "tool_calls": 0, "input_tokens": 60, "output_tokens": 14, "usd": null, "seconds": 0.011}, "mock": false}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (35, '1692c9682d59', 'approval.decided', '1692c9682d59-1', '{"time": "2026-12-25T07:41:09.393289Z", "run": "1692c9682d59", "event": "approval.decided", "node": "gate", "path": "gate", "id": "1692c9682d59-1", "kind": "ask", "decision": "approved", "by": "maintainer", "note": null, "value": "yes"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (36, '1692c9682d59', 'run.resumed', NULL, '{"time": "2026-12-25T07:41:09.405273Z", "run": "1692c9682d59", "event": "run.resumed", "options": {"models": {}, "default_model": "openai/fake", "budget": {}, "approve": null, "mock": false, "reuse": null}, "texts": {}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (37, '1692c9682d59', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.407681Z", "run": "1692c9682d59", "event": "node.started", "node": "gate", "path": "gate", "kind": "ask"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (38, '1692c9682d59', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.407874Z", "run": "1692c9682d59", "event": "node.finished", "node": "gate", "path": "gate", "kind": "ask", "status": "ok", "result": "yes", "seconds": 0.0002}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (39, '1692c9682d59', 'node.started', NULL, '{"time": "2026-12-25T07:41:09.408056Z", "run": "1692c9682d59", "event": "node.started", "node": "agent", "path": "agent", "kind": "prompt"}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (40, '1692c9682d59', 'model.called', NULL, '{"time": "2026-12-25T07:41:09.408716Z", "run": "1692c9682d59", "event": "model.called", "node": "agent", "path": "agent", "step": 1, "fingerprint": "d7a5aa1ed639251d8d8635f6", "model": "openai/fake", "alias": "default", "attempt": 1, "messages": [{"role": "user", "content": "Settle up."}], "turns_left_out": 0, "max_tokens": null}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (41, '1692c9682d59', 'model.replied', NULL, '{"time": "2026-12-25T07:41:09.411240Z", "run": "1692c9682d59", "event": "model.replied", "node": "agent", "path": "agent", "step": 1, "fingerprint": "d7a5aa1ed639251d8d8635f6", "model": "openai/fake", "alias": "default", "attempt": 1, "settings": "b2b106ffda65d65a6adfb457", "reply": "Both are owed.", "calls": [{"id": "call_0", "name": "pay", "arguments": "{\"to\": \"ann\", \"amount\": 5}"}, {"id": "call_1", "name": "pay", "arguments": "{\"to\": \"bo\", \"amount\": 50}"}], "input_tokens": 30, "output_tokens": 7, "cached_tokens": 20, "usd": null, "seconds": 0.002}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (42, '1692c9682d59', 'tool.called', NULL, '{"time": "2026-12-25T07:41:09.412280Z", "run": "1692c9682d59", "event": "tool.called", "node": "agent", "path": "agent", "call": "1.1", "tool": "pay", "args": {"to": "ann", "amount": 5}, "reason": "Both are owed.", "fingerprint": "74039a0dd6c9c14caaffab8b", "risk": "write", "definition": "df8778ddffb124328abea80c", "allowed_by": "policy", "attempt": 1}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (43, '1692c9682d59', 'tool.returned', NULL, '{"time": "2026-12-25T07:41:09.413845Z", "run": "1692c9682d59", "event": "tool.returned", "node": "agent", "path": "agent", "call": "1.1", "tool": "pay", "args": {"to": "ann", "amount": 5}, "reason": "Both are owed.", "fingerprint": "74039a0dd6c9c14caaffab8b", "risk": "write", "definition": "df8778ddffb124328abea80c", "result": "paid ann 5", "allowed_by": "policy", "attempt": 1, "seconds": 0.001}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (44, '1692c9682d59', 'approval.requested', NULL, '{"time": "2026-12-25T07:41:09.414129Z", "run": "1692c9682d59", "event": "approval.requested", "node": "agent", "path": "agent", "id": "1692c9682d59-2", "key": "52cf6c268a6e6875e04ae905", "kind": "tool", "call": "1.2", "tool": "pay", "args": {"to": "bo", "amount": 50}, "risk": "write", "reason": "Both are owed.", "params": {"required": ["to", "amount"], "additionalProperties": false, "properties": {"to": {"type": "string"}, "amount": {"type": "integer"}}, "type": "object"}, "bound": [], "returns": {"type": "string"}}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (45, '1692c9682d59', 'node.finished', NULL, '{"time": "2026-12-25T07:41:09.414274Z", "run": "1692c9682d59", "event": "node.finished", "node": "agent", "path": "agent", "kind": "prompt", "status": "paused", "seconds": 0.0062}');
INSERT INTO runner.events OVERRIDING SYSTEM VALUE VALUES (46, '1692c9682d59', 'run.finished', NULL, '{"time": "2026-12-25T07:41:09.414378Z", "run": "1692c9682d59", "event": "run.finished", "status": "paused", "output": null, "error": null, "pending": ["1692c9682d59-2"], "usage": {"model_calls": 3, "tool_calls": 1, "input_tokens": 90, "output_tokens": 21, "usd": null, "seconds": 0.019}, "mock": false}');
INSERT INTO runner.format VALUES (1);
INSERT INTO runner.lessons OVERRIDING SYSTEM VALUE VALUES (1, 'errand', '', '영수증을 먼저 확인한다', '2026-12-25 08:43:26.547598+00');
INSERT INTO runner.runs OVERRIDING SYSTEM VALUE VALUES (1, '60a0c32ad9b5', 'chat', 't1', 'done', '2026-12-25T07:41:09.291543Z', 6);
INSERT INTO runner.runs OVERRIDING SYSTEM VALUE VALUES (2, 'b813cbe1a78e', 'chat', 't1', 'done', '2026-12-25T07:41:09.337694Z', 12);
INSERT INTO runner.runs OVERRIDING SYSTEM VALUE VALUES (3, '1692c9682d59', 'errand.yaml', NULL, 'paused', '2026-12-25T07:41:09.377467Z', 46);
SELECT pg_catalog.setval('runner.events_number_seq', 46, true);
SELECT pg_catalog.setval('runner.fences', 45, true);
SELECT pg_catalog.setval('runner.lessons_number_seq', 1, true);
SELECT pg_catalog.setval('runner.runs_number_seq', 3, true);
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
