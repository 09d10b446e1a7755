BEGIN TRANSACTION;
CREATE TABLE events (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	type TEXT NOT NULL, 
	run TEXT, 
	upstream TEXT, 
	data TEXT NOT NULL, 
	brief TEXT, 
	record TEXT, caller TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1,1798880778265403,'run.queued','run_06641291c82327e929b7dbba',NULL,'{"type":"run.queued","run":"run_06641291c82327e929b7dbba","at":"2027-01-02T09:06:18.265403Z"}',NULL,'{"contract":"1.1.0","id":"run_06641291c82327e929b7dbba","surface":"gateway","agent":"echo","state":"queued","ended_by":null,"created_at":"2027-01-02T09:06:18.265403Z","started_at":null,"ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(2,1798880778269728,'run.started','run_06641291c82327e929b7dbba',NULL,'{"type":"run.started","run":"run_06641291c82327e929b7dbba","at":"2027-01-02T09:06:18.269728Z"}',NULL,'{"contract":"1.1.0","id":"run_06641291c82327e929b7dbba","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-02T09:06:18.265403Z","started_at":"2027-01-02T09:06:18.269697Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(3,1798880778269903,'attempt.started','run_06641291c82327e929b7dbba',NULL,'{"type":"attempt.started","run":"run_06641291c82327e929b7dbba","at":"2027-01-02T09:06:18.269903Z","attempt":1}',NULL,'{"contract":"1.1.0","id":"run_06641291c82327e929b7dbba","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-02T09:06:18.265403Z","started_at":"2027-01-02T09:06:18.269697Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-02T09:06:18.269882Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null,"reason":"start","changed":null,"next_reason":null,"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null}}],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(4,1798880778269977,'run.updated','run_06641291c82327e929b7dbba',NULL,'{"type":"run.updated","run":"run_06641291c82327e929b7dbba","at":"2027-01-02T09:06:18.269977Z","attempt":1}',NULL,'{"contract":"1.1.0","id":"run_06641291c82327e929b7dbba","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-02T09:06:18.265403Z","started_at":"2027-01-02T09:06:18.269697Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-02T09:06:18.269882Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_06641291c82327e929b7dbba","reason":"start","changed":null,"next_reason":null,"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null}}],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(5,1798880778275738,'answer','run_06641291c82327e929b7dbba',NULL,'{"type":"answer","run":"run_06641291c82327e929b7dbba","at":"2027-01-02T09:06:18.275738Z","attempt":1,"text":"Déjà vu"}',NULL,NULL,NULL);
INSERT INTO "events" VALUES(6,1798880778276883,'attempt.ended','run_06641291c82327e929b7dbba',NULL,'{"type":"attempt.ended","run":"run_06641291c82327e929b7dbba","at":"2027-01-02T09:06:18.276883Z","attempt":1}',NULL,'{"contract":"1.1.0","id":"run_06641291c82327e929b7dbba","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-02T09:06:18.265403Z","started_at":"2027-01-02T09:06:18.269697Z","ended_at":null,"prompt":"Déjà vu","answer":"Déjà vu","answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-02T09:06:18.269882Z","ended_at":"2027-01-02T09:06:18.276845Z","exit_code":0,"stderr":"","failure":null,"decision":"done","wait":null,"session":null,"handle":"run_06641291c82327e929b7dbba","reason":"start","changed":null,"next_reason":null,"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null}}],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(7,1798880778276964,'run.ended','run_06641291c82327e929b7dbba',NULL,'{"type":"run.ended","run":"run_06641291c82327e929b7dbba","at":"2027-01-02T09:06:18.276964Z","attempt":1}',NULL,'{"contract":"1.1.0","id":"run_06641291c82327e929b7dbba","surface":"gateway","agent":"echo","state":"succeeded","ended_by":"agent","created_at":"2027-01-02T09:06:18.265403Z","started_at":"2027-01-02T09:06:18.269697Z","ended_at":"2027-01-02T09:06:18.276955Z","prompt":"Déjà vu","answer":"Déjà vu","answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-02T09:06:18.269882Z","ended_at":"2027-01-02T09:06:18.276845Z","exit_code":0,"stderr":"","failure":null,"decision":"done","wait":null,"session":null,"handle":"run_06641291c82327e929b7dbba","reason":"start","changed":null,"next_reason":null,"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null}}],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(8,1798880778280846,'run.ended','run_28c0d22fc13f4673888b44e94e22e668',NULL,'{"type":"run.ended","run":"run_28c0d22fc13f4673888b44e94e22e668","at":"2027-01-02T09:06:18.280846Z"}',NULL,'{"contract":"1.0.0","id":"run_28c0d22fc13f4673888b44e94e22e668","surface":"action","agent":"claude","state":"failed","ended_by":"agent","created_at":"2027-01-02T09:06:18.280846Z","started_at":"2027-01-02T09:06:18.280846Z","ended_at":"2027-01-02T09:06:18.280846Z","prompt":null,"answer":null,"answer_cut":false,"tools_ran":false,"failure":{"label":"provider-auth","kind":"auth","evidence":"structured","stop":true,"retryable":false,"retry_after":null,"detail":"the key was refused","agent_stated":null},"advice":null,"attempts":[{"number":1,"started_at":"2027-01-02T09:06:18.280846Z","ended_at":"2027-01-02T09:06:18.280846Z","exit_code":null,"stderr":"","failure":{"label":"provider-auth","kind":"auth","evidence":"structured","stop":true,"retryable":false,"retry_after":null,"detail":"the key was refused","agent_stated":null},"decision":null,"wait":null,"session":null,"handle":null,"reason":null,"changed":null,"next_reason":null,"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null}}],"descendants":[],"origin":{"repository":"acme/shop","job_url":"https://ci.example/1"},"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(9,1798880778291853,'relay.failure',NULL,'down','{"type":"relay.failure","upstream":"down","at":"2027-01-02T09:06:18.291853Z","failure":{"label":"provider-unavailable","kind":"network","evidence":"structured","stop":false,"retryable":true,"retry_after":null,"detail":"the connection to the upstream failed: Cannot connect to host 127.0.0.1:38355 ssl:default [Connect call failed (''127.0.0.1'', 38355)]","agent_stated":null},"remedy":"error","status":null,"fallback":null,"count":1}',NULL,NULL,NULL);
INSERT INTO "events" VALUES(10,1798880778319989,'run.queued','run_06641291c8f86b0b556e2abe',NULL,'{"type":"run.queued","run":"run_06641291c8f86b0b556e2abe","at":"2027-01-02T09:06:18.319989Z"}',NULL,'{"contract":"1.1.0","id":"run_06641291c8f86b0b556e2abe","surface":"gateway","agent":"single","state":"queued","ended_by":null,"created_at":"2027-01-02T09:06:18.319989Z","started_at":null,"ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(11,1798880778322084,'run.started','run_06641291c8f86b0b556e2abe',NULL,'{"type":"run.started","run":"run_06641291c8f86b0b556e2abe","at":"2027-01-02T09:06:18.322084Z"}',NULL,'{"contract":"1.1.0","id":"run_06641291c8f86b0b556e2abe","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-02T09:06:18.319989Z","started_at":"2027-01-02T09:06:18.322067Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(12,1798880778322213,'attempt.started','run_06641291c8f86b0b556e2abe',NULL,'{"type":"attempt.started","run":"run_06641291c8f86b0b556e2abe","at":"2027-01-02T09:06:18.322213Z","attempt":1}',NULL,'{"contract":"1.1.0","id":"run_06641291c8f86b0b556e2abe","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-02T09:06:18.319989Z","started_at":"2027-01-02T09:06:18.322067Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-02T09:06:18.322195Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null,"reason":"start","changed":null,"next_reason":null,"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null}}],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(13,1798880778322280,'run.updated','run_06641291c8f86b0b556e2abe',NULL,'{"type":"run.updated","run":"run_06641291c8f86b0b556e2abe","at":"2027-01-02T09:06:18.322280Z","attempt":1}',NULL,'{"contract":"1.1.0","id":"run_06641291c8f86b0b556e2abe","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-02T09:06:18.319989Z","started_at":"2027-01-02T09:06:18.322067Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-02T09:06:18.322195Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_06641291c8f86b0b556e2abe","reason":"start","changed":null,"next_reason":null,"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null}}],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(14,1798880778327536,'run.queued','run_06641291c915e93ac94c7637',NULL,'{"type":"run.queued","run":"run_06641291c915e93ac94c7637","at":"2027-01-02T09:06:18.327536Z"}',NULL,'{"contract":"1.1.0","id":"run_06641291c915e93ac94c7637","surface":"gateway","agent":"single","state":"queued","ended_by":null,"created_at":"2027-01-02T09:06:18.327536Z","started_at":null,"ended_at":null,"prompt":"with [redacted] in it","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
INSERT INTO "events" VALUES(15,1798880778339005,'run.ended','run_b07c892a995e4694be98c51bda81ba1e',NULL,'{"type":"run.ended","run":"run_b07c892a995e4694be98c51bda81ba1e","at":"2027-01-02T09:06:18.339005Z"}',NULL,'{"contract":"1.0.0","id":"run_b07c892a995e4694be98c51bda81ba1e","surface":"action","agent":"claude","state":"succeeded","ended_by":"agent","created_at":"2027-01-02T09:06:18.339005Z","started_at":"2027-01-02T09:06:18.339005Z","ended_at":"2027-01-02T09:06:18.339005Z","prompt":null,"answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-02T09:06:18.339005Z","ended_at":"2027-01-02T09:06:18.339005Z","exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null,"reason":null,"changed":null,"next_reason":null,"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null}}],"descendants":[],"origin":null,"tool_calls":[],"tool_counts":{"total":0,"succeeded":0,"failed":0,"refused":0,"interrupted":0},"usage":{"input_tokens":null,"output_tokens":null,"cache_read_tokens":null,"cache_write_tokens":null,"cost_usd":null},"resets_at":null,"parent":null,"caller":null,"metadata":{}}',NULL);
CREATE TABLE head (
	last_event BIGINT NOT NULL
, reloads INTEGER DEFAULT '0' NOT NULL);
INSERT INTO "head" VALUES(15,0);
CREATE TABLE idempotency_keys (
	"key" TEXT NOT NULL, 
	request TEXT NOT NULL, 
	run TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "idempotency_keys" VALUES('2c70e12b7a0646f92279f427c7b38e7334d8e5389cff167a1dc30e73f826b683','97b5dab211f54957e7829b146717c789df9e33a62902f5410e060e3874ebceac','run_06641291c8f86b0b556e2abe');
CREATE TABLE jobs (
	run TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	started BOOLEAN NOT NULL, 
	owner INTEGER, 
	machine TEXT NOT NULL, 
	awaited BOOLEAN NOT NULL, 
	cancelled BOOLEAN NOT NULL, 
	size BIGINT NOT NULL, 
	session TEXT, 
	follow_up BOOLEAN NOT NULL, 
	sealed BOOLEAN NOT NULL, 
	earlier TEXT, 
	prompt BLOB NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "jobs" VALUES('run_06641291c8f86b0b556e2abe','single',1,305830539,'local',0,0,5,NULL,0,0,NULL,X'6669727374');
INSERT INTO "jobs" VALUES('run_06641291c915e93ac94c7637','single',0,NULL,'',0,0,140,NULL,0,1,NULL,X'67414141414142724F4C344B4E78435472347271545148364B50634C353649755865384D4276414B374334474A4A352D556C69695550456B49765F6C445273306C6E3457336C455953674637337A534535593253754F5F644F466676496B31505745327737616B766B4A764461583839694B324F665F75305047786A4A2D336F4E6A6D4B5239477370766531');
CREATE TABLE kept_tasks (
	run TEXT NOT NULL, 
	ended_at BIGINT NOT NULL, 
	follow_up BOOLEAN NOT NULL, 
	sealed BOOLEAN NOT NULL, 
	earlier TEXT, 
	prompt BLOB NOT NULL, 
	PRIMARY KEY (run)
);
CREATE TABLE old_sessions (
	agent TEXT NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (agent, session)
);
CREATE TABLE queues (
	agent TEXT NOT NULL, 
	waiting BIGINT NOT NULL, 
	waiting_bytes BIGINT NOT NULL, 
	failures BIGINT NOT NULL, 
	paused_at BIGINT, 
	hold TEXT, 
	PRIMARY KEY (agent)
);
INSERT INTO "queues" VALUES('single',1,140,0,NULL,NULL);
CREATE TABLE relay_counts (
	span INTEGER NOT NULL, 
	bucket BIGINT NOT NULL, 
	upstream TEXT NOT NULL, 
	type TEXT NOT NULL, 
	label TEXT NOT NULL, 
	remedy TEXT NOT NULL, 
	events BIGINT NOT NULL, 
	first_at BIGINT NOT NULL, 
	last_at BIGINT NOT NULL, 
	last_event BIGINT NOT NULL, 
	PRIMARY KEY (span, bucket, upstream, type, label, remedy)
)
 WITHOUT ROWID

;
INSERT INTO "relay_counts" VALUES(60,1798880760,'down','relay.failure','provider-unavailable','error',1,1798880778291853,1798880778291853,9);
INSERT INTO "relay_counts" VALUES(3600,1798880400,'down','relay.failure','provider-unavailable','error',1,1798880778291853,1798880778291853,9);
INSERT INTO "relay_counts" VALUES(86400,1798848000,'down','relay.failure','provider-unavailable','error',1,1798880778291853,1798880778291853,9);
CREATE TABLE relay_request_counts (
	span INTEGER NOT NULL, 
	bucket BIGINT NOT NULL, 
	upstream TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	model TEXT NOT NULL, 
	caller TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	requests BIGINT NOT NULL, 
	diverted BIGINT NOT NULL, 
	PRIMARY KEY (span, bucket, upstream, "key", model, caller, outcome)
)
 WITHOUT ROWID

;
CREATE TABLE relay_stories (
	id TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	upstream TEXT NOT NULL, 
	caller TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE relay_try_counts (
	span INTEGER NOT NULL, 
	bucket BIGINT NOT NULL, 
	upstream TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	model TEXT NOT NULL, 
	caller TEXT NOT NULL, 
	tries BIGINT NOT NULL, 
	failures BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	cache_read_tokens BIGINT NOT NULL, 
	cache_write_tokens BIGINT NOT NULL, 
	PRIMARY KEY (span, bucket, upstream, "key", model, caller)
)
 WITHOUT ROWID

;
CREATE TABLE run_counts (
	span INTEGER NOT NULL, 
	bucket BIGINT NOT NULL, 
	agent TEXT NOT NULL, 
	surface TEXT NOT NULL, 
	state TEXT NOT NULL, 
	label TEXT NOT NULL, 
	repository TEXT NOT NULL, 
	caller TEXT NOT NULL, 
	rescued BOOLEAN NOT NULL, 
	runs BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	first_at BIGINT NOT NULL, 
	last_at BIGINT NOT NULL, 
	last_run TEXT NOT NULL, 
	PRIMARY KEY (span, bucket, agent, surface, state, label, repository, caller, rescued)
)
 WITHOUT ROWID

;
INSERT INTO "run_counts" VALUES(60,1798880760,'claude','action','failed','provider-auth','acme/shop','',0,1,0,0,1798880778280846,1798880778280846,'run_28c0d22fc13f4673888b44e94e22e668');
INSERT INTO "run_counts" VALUES(60,1798880760,'claude','action','succeeded','','','',0,1,0,0,1798880778339005,1798880778339005,'run_b07c892a995e4694be98c51bda81ba1e');
INSERT INTO "run_counts" VALUES(60,1798880760,'echo','gateway','succeeded','','','',0,1,0,0,1798880778276955,1798880778276955,'run_06641291c82327e929b7dbba');
INSERT INTO "run_counts" VALUES(3600,1798880400,'claude','action','failed','provider-auth','acme/shop','',0,1,0,0,1798880778280846,1798880778280846,'run_28c0d22fc13f4673888b44e94e22e668');
INSERT INTO "run_counts" VALUES(3600,1798880400,'claude','action','succeeded','','','',0,1,0,0,1798880778339005,1798880778339005,'run_b07c892a995e4694be98c51bda81ba1e');
INSERT INTO "run_counts" VALUES(3600,1798880400,'echo','gateway','succeeded','','','',0,1,0,0,1798880778276955,1798880778276955,'run_06641291c82327e929b7dbba');
INSERT INTO "run_counts" VALUES(86400,1798848000,'claude','action','failed','provider-auth','acme/shop','',0,1,0,0,1798880778280846,1798880778280846,'run_28c0d22fc13f4673888b44e94e22e668');
INSERT INTO "run_counts" VALUES(86400,1798848000,'claude','action','succeeded','','','',0,1,0,0,1798880778339005,1798880778339005,'run_b07c892a995e4694be98c51bda81ba1e');
INSERT INTO "run_counts" VALUES(86400,1798848000,'echo','gateway','succeeded','','','',0,1,0,0,1798880778276955,1798880778276955,'run_06641291c82327e929b7dbba');
CREATE TABLE run_metadata (
	pair TEXT NOT NULL, 
	run TEXT NOT NULL, 
	PRIMARY KEY (pair, run)
)
 WITHOUT ROWID

;
CREATE TABLE runs (
	id TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	ended_at BIGINT, 
	agent TEXT NOT NULL, 
	surface TEXT NOT NULL, 
	state TEXT NOT NULL, 
	label TEXT NOT NULL, 
	record_event BIGINT NOT NULL, 
	search TEXT NOT NULL, caller TEXT, repository TEXT, parent TEXT, session TEXT, resumed_by TEXT, rescued BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('run_06641291c82327e929b7dbba',1798880778265403,1798880778276955,'echo','gateway','succeeded','',7,'run_06641291c82327e929b7dbba
echo
déjà vu',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "runs" VALUES('run_28c0d22fc13f4673888b44e94e22e668',1798880778280846,1798880778280846,'claude','action','failed','provider-auth',8,'run_28c0d22fc13f4673888b44e94e22e668
claude
acme/shop
provider-auth
the key was refused',NULL,'acme/shop',NULL,NULL,NULL,0);
INSERT INTO "runs" VALUES('run_06641291c8f86b0b556e2abe',1798880778319989,NULL,'single','gateway','running','',13,'run_06641291c8f86b0b556e2abe
single
first',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "runs" VALUES('run_06641291c915e93ac94c7637',1798880778327536,NULL,'single','gateway','queued','',14,'run_06641291c915e93ac94c7637
single
with [redacted] in it',NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "runs" VALUES('run_b07c892a995e4694be98c51bda81ba1e',1798880778339005,1798880778339005,'claude','action','succeeded','',15,'run_b07c892a995e4694be98c51bda81ba1e
claude',NULL,NULL,NULL,NULL,NULL,0);
CREATE TABLE stopline_format (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT stopline_format_pkc PRIMARY KEY (version_num)
);
INSERT INTO "stopline_format" VALUES('2');
CREATE INDEX events_by_run ON events (run, id);
CREATE INDEX runs_by_time ON runs (created_at, id);
CREATE INDEX runs_by_surface ON runs (surface, created_at, id);
CREATE INDEX runs_by_state ON runs (state, created_at, id);
CREATE INDEX runs_by_agent ON runs (agent, created_at, id);
CREATE INDEX runs_by_label ON runs (label, created_at, id);
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run);
CREATE INDEX runs_by_end ON runs (ended_at);
CREATE INDEX runs_by_repository ON runs (repository, created_at, id) WHERE repository IS NOT NULL;
CREATE INDEX runs_by_caller ON runs (caller, created_at, id) WHERE caller IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent, created_at, id) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_session ON runs (session) WHERE session IS NOT NULL;
CREATE INDEX run_metadata_by_run ON run_metadata (run);
CREATE INDEX jobs_in_order ON jobs (started, agent, awaited, run);
CREATE INDEX jobs_by_session ON jobs (session) WHERE session IS NOT NULL;
CREATE INDEX kept_tasks_by_end ON kept_tasks (ended_at);
CREATE INDEX relay_stories_by_time ON relay_stories (at);
COMMIT;
