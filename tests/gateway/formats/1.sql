BEGIN TRANSACTION;
CREATE TABLE events (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	type TEXT NOT NULL, 
	run TEXT, 
	upstream TEXT, 
	data TEXT NOT NULL, 
	record TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1,1798788930251011,'run.queued','run_0663fd2f36a8ec2d71aeeee7',NULL,'{"type":"run.queued","run":"run_0663fd2f36a8ec2d71aeeee7","at":"2027-01-01T07:35:30.251011Z"}','{"contract":"1.0.0","id":"run_0663fd2f36a8ec2d71aeeee7","surface":"gateway","agent":"echo","state":"queued","ended_by":null,"created_at":"2027-01-01T07:35:30.251011Z","started_at":null,"ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(2,1798788930274632,'run.started','run_0663fd2f36a8ec2d71aeeee7',NULL,'{"type":"run.started","run":"run_0663fd2f36a8ec2d71aeeee7","at":"2027-01-01T07:35:30.274632Z"}','{"contract":"1.0.0","id":"run_0663fd2f36a8ec2d71aeeee7","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:35:30.251011Z","started_at":"2027-01-01T07:35:30.274598Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(3,1798788930274744,'attempt.started','run_0663fd2f36a8ec2d71aeeee7',NULL,'{"type":"attempt.started","run":"run_0663fd2f36a8ec2d71aeeee7","at":"2027-01-01T07:35:30.274744Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd2f36a8ec2d71aeeee7","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:35:30.251011Z","started_at":"2027-01-01T07:35:30.274598Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.274728Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(4,1798788930274801,'run.updated','run_0663fd2f36a8ec2d71aeeee7',NULL,'{"type":"run.updated","run":"run_0663fd2f36a8ec2d71aeeee7","at":"2027-01-01T07:35:30.274801Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd2f36a8ec2d71aeeee7","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:35:30.251011Z","started_at":"2027-01-01T07:35:30.274598Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.274728Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fd2f36a8ec2d71aeeee7"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(5,1798788930317546,'answer','run_0663fd2f36a8ec2d71aeeee7',NULL,'{"type":"answer","run":"run_0663fd2f36a8ec2d71aeeee7","at":"2027-01-01T07:35:30.317546Z","attempt":1,"text":"Déjà vu"}',NULL);
INSERT INTO "events" VALUES(6,1798788930318780,'run.updated','run_0663fd2f36a8ec2d71aeeee7',NULL,'{"type":"run.updated","run":"run_0663fd2f36a8ec2d71aeeee7","at":"2027-01-01T07:35:30.318780Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd2f36a8ec2d71aeeee7","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:35:30.251011Z","started_at":"2027-01-01T07:35:30.274598Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.274728Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fd2f36a8ec2d71aeeee7"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(7,1798788930318895,'attempt.ended','run_0663fd2f36a8ec2d71aeeee7',NULL,'{"type":"attempt.ended","run":"run_0663fd2f36a8ec2d71aeeee7","at":"2027-01-01T07:35:30.318895Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd2f36a8ec2d71aeeee7","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:35:30.251011Z","started_at":"2027-01-01T07:35:30.274598Z","ended_at":null,"prompt":"Déjà vu","answer":"Déjà vu","answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.274728Z","ended_at":"2027-01-01T07:35:30.318874Z","exit_code":0,"stderr":"","failure":null,"decision":"done","wait":null,"session":null,"handle":"run_0663fd2f36a8ec2d71aeeee7"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(8,1798788930318922,'run.ended','run_0663fd2f36a8ec2d71aeeee7',NULL,'{"type":"run.ended","run":"run_0663fd2f36a8ec2d71aeeee7","at":"2027-01-01T07:35:30.318922Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd2f36a8ec2d71aeeee7","surface":"gateway","agent":"echo","state":"succeeded","ended_by":"agent","created_at":"2027-01-01T07:35:30.251011Z","started_at":"2027-01-01T07:35:30.274598Z","ended_at":"2027-01-01T07:35:30.318915Z","prompt":"Déjà vu","answer":"Déjà vu","answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.274728Z","ended_at":"2027-01-01T07:35:30.318874Z","exit_code":0,"stderr":"","failure":null,"decision":"done","wait":null,"session":null,"handle":"run_0663fd2f36a8ec2d71aeeee7"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(9,1798788930340836,'run.ended','run_8b03e70c775240aba94f26646f8802ae',NULL,'{"type":"run.ended","run":"run_8b03e70c775240aba94f26646f8802ae","at":"2027-01-01T07:35:30.340836Z"}','{"contract":"1.0.0","id":"run_8b03e70c775240aba94f26646f8802ae","surface":"action","agent":"claude","state":"failed","ended_by":"agent","created_at":"2027-01-01T07:35:30.340836Z","started_at":"2027-01-01T07:35:30.340836Z","ended_at":"2027-01-01T07:35:30.340836Z","prompt":null,"answer":null,"answer_cut":false,"tools_ran":false,"failure":{"label":"provider-auth","kind":"auth","evidence":"structured","stop":true,"retryable":false,"retry_after":null,"detail":"the key was refused","agent_stated":null},"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.340836Z","ended_at":"2027-01-01T07:35:30.340836Z","exit_code":null,"stderr":"","failure":{"label":"provider-auth","kind":"auth","evidence":"structured","stop":true,"retryable":false,"retry_after":null,"detail":"the key was refused","agent_stated":null},"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":{"repository":"acme/shop","job_url":"https://ci.example/1"}}');
INSERT INTO "events" VALUES(10,1798788930368323,'relay.failure',NULL,'down','{"type":"relay.failure","upstream":"down","at":"2027-01-01T07:35:30.368323Z","failure":{"label":"provider-unavailable","kind":"network","evidence":"structured","stop":false,"retryable":true,"retry_after":null,"detail":"the connection to the upstream failed: Cannot connect to host 127.0.0.1:43579 ssl:default [Connect call failed (''127.0.0.1'', 43579)]","agent_stated":null},"remedy":"error","status":null,"fallback":null,"count":1}',NULL);
INSERT INTO "events" VALUES(11,1798788930422286,'run.queued','run_0663fd2f3945f8b9d7a62ab6',NULL,'{"type":"run.queued","run":"run_0663fd2f3945f8b9d7a62ab6","at":"2027-01-01T07:35:30.422286Z"}','{"contract":"1.0.0","id":"run_0663fd2f3945f8b9d7a62ab6","surface":"gateway","agent":"single","state":"queued","ended_by":null,"created_at":"2027-01-01T07:35:30.422286Z","started_at":null,"ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(12,1798788930429861,'run.started','run_0663fd2f3945f8b9d7a62ab6',NULL,'{"type":"run.started","run":"run_0663fd2f3945f8b9d7a62ab6","at":"2027-01-01T07:35:30.429861Z"}','{"contract":"1.0.0","id":"run_0663fd2f3945f8b9d7a62ab6","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T07:35:30.422286Z","started_at":"2027-01-01T07:35:30.429839Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(13,1798788930429953,'attempt.started','run_0663fd2f3945f8b9d7a62ab6',NULL,'{"type":"attempt.started","run":"run_0663fd2f3945f8b9d7a62ab6","at":"2027-01-01T07:35:30.429953Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd2f3945f8b9d7a62ab6","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T07:35:30.422286Z","started_at":"2027-01-01T07:35:30.429839Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.429940Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(14,1798788930430003,'run.updated','run_0663fd2f3945f8b9d7a62ab6',NULL,'{"type":"run.updated","run":"run_0663fd2f3945f8b9d7a62ab6","at":"2027-01-01T07:35:30.430003Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd2f3945f8b9d7a62ab6","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T07:35:30.422286Z","started_at":"2027-01-01T07:35:30.429839Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.429940Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fd2f3945f8b9d7a62ab6"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(15,1798788930493994,'run.queued','run_0663fd2f3a5e16e46421e1ab',NULL,'{"type":"run.queued","run":"run_0663fd2f3a5e16e46421e1ab","at":"2027-01-01T07:35:30.493994Z"}','{"contract":"1.0.0","id":"run_0663fd2f3a5e16e46421e1ab","surface":"gateway","agent":"single","state":"queued","ended_by":null,"created_at":"2027-01-01T07:35:30.493994Z","started_at":null,"ended_at":null,"prompt":"with [redacted] in it","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(16,1798788930531459,'run.ended','run_f24b8dd7c8494e778e0fd9b7cd8c995d',NULL,'{"type":"run.ended","run":"run_f24b8dd7c8494e778e0fd9b7cd8c995d","at":"2027-01-01T07:35:30.531459Z"}','{"contract":"1.0.0","id":"run_f24b8dd7c8494e778e0fd9b7cd8c995d","surface":"action","agent":"claude","state":"succeeded","ended_by":"agent","created_at":"2027-01-01T07:35:30.531459Z","started_at":"2027-01-01T07:35:30.531459Z","ended_at":"2027-01-01T07:35:30.531459Z","prompt":null,"answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:35:30.531459Z","ended_at":"2027-01-01T07:35:30.531459Z","exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
CREATE TABLE head (
	last_event BIGINT NOT NULL
);
INSERT INTO "head" VALUES(16);
CREATE TABLE idempotency_keys (
	"key" TEXT NOT NULL, 
	request TEXT NOT NULL, 
	run TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "idempotency_keys" VALUES('2c70e12b7a0646f92279f427c7b38e7334d8e5389cff167a1dc30e73f826b683','97b5dab211f54957e7829b146717c789df9e33a62902f5410e060e3874ebceac','run_0663fd2f3945f8b9d7a62ab6');
CREATE TABLE jobs (
	run TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	owner INTEGER, 
	cancelled BOOLEAN NOT NULL, 
	sealed BOOLEAN NOT NULL, 
	prompt BLOB NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "jobs" VALUES('run_0663fd2f3945f8b9d7a62ab6','single',1814959486,0,0,X'6669727374');
INSERT INTO "jobs" VALUES('run_0663fd2f3a5e16e46421e1ab','single',1814959486,0,1,X'67414141414142724E316443506A57725452716A49676B563146387946336567643046476243593767794972644F32686B4467665078384363707341795F6D4E793963696B5F346469576975727268694A4D41446E764156344E67425745672D37696B4764475949654A4357546B6E434B506246305479644976494831656C35374559457867613135563977');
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
INSERT INTO "relay_counts" VALUES(60,1798788900,'down','relay.failure','provider-unavailable','error',1,1798788930368323,1798788930368323,10);
INSERT INTO "relay_counts" VALUES(3600,1798786800,'down','relay.failure','provider-unavailable','error',1,1798788930368323,1798788930368323,10);
INSERT INTO "relay_counts" VALUES(86400,1798761600,'down','relay.failure','provider-unavailable','error',1,1798788930368323,1798788930368323,10);
CREATE TABLE run_counts (
	span INTEGER NOT NULL, 
	bucket BIGINT NOT NULL, 
	agent TEXT NOT NULL, 
	surface TEXT NOT NULL, 
	state TEXT NOT NULL, 
	label TEXT NOT NULL, 
	runs BIGINT NOT NULL, 
	first_at BIGINT NOT NULL, 
	last_at BIGINT NOT NULL, 
	last_run TEXT NOT NULL, 
	PRIMARY KEY (span, bucket, agent, surface, state, label)
)
 WITHOUT ROWID

;
INSERT INTO "run_counts" VALUES(60,1798788900,'claude','action','failed','provider-auth',1,1798788930340836,1798788930340836,'run_8b03e70c775240aba94f26646f8802ae');
INSERT INTO "run_counts" VALUES(60,1798788900,'claude','action','succeeded','',1,1798788930531459,1798788930531459,'run_f24b8dd7c8494e778e0fd9b7cd8c995d');
INSERT INTO "run_counts" VALUES(60,1798788900,'echo','gateway','succeeded','',1,1798788930318915,1798788930318915,'run_0663fd2f36a8ec2d71aeeee7');
INSERT INTO "run_counts" VALUES(3600,1798786800,'claude','action','failed','provider-auth',1,1798788930340836,1798788930340836,'run_8b03e70c775240aba94f26646f8802ae');
INSERT INTO "run_counts" VALUES(3600,1798786800,'claude','action','succeeded','',1,1798788930531459,1798788930531459,'run_f24b8dd7c8494e778e0fd9b7cd8c995d');
INSERT INTO "run_counts" VALUES(3600,1798786800,'echo','gateway','succeeded','',1,1798788930318915,1798788930318915,'run_0663fd2f36a8ec2d71aeeee7');
INSERT INTO "run_counts" VALUES(86400,1798761600,'claude','action','failed','provider-auth',1,1798788930340836,1798788930340836,'run_8b03e70c775240aba94f26646f8802ae');
INSERT INTO "run_counts" VALUES(86400,1798761600,'claude','action','succeeded','',1,1798788930531459,1798788930531459,'run_f24b8dd7c8494e778e0fd9b7cd8c995d');
INSERT INTO "run_counts" VALUES(86400,1798761600,'echo','gateway','succeeded','',1,1798788930318915,1798788930318915,'run_0663fd2f36a8ec2d71aeeee7');
CREATE TABLE runs (
	id TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	ended_at BIGINT, 
	agent TEXT NOT NULL, 
	surface TEXT NOT NULL, 
	state TEXT NOT NULL, 
	label TEXT NOT NULL, 
	record_event BIGINT NOT NULL, 
	search TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('run_0663fd2f36a8ec2d71aeeee7',1798788930251011,1798788930318915,'echo','gateway','succeeded','',8,'run_0663fd2f36a8ec2d71aeeee7
echo
déjà vu');
INSERT INTO "runs" VALUES('run_8b03e70c775240aba94f26646f8802ae',1798788930340836,1798788930340836,'claude','action','failed','provider-auth',9,'run_8b03e70c775240aba94f26646f8802ae
claude
acme/shop
the key was refused');
INSERT INTO "runs" VALUES('run_0663fd2f3945f8b9d7a62ab6',1798788930422286,NULL,'single','gateway','running','',14,'run_0663fd2f3945f8b9d7a62ab6
single
first');
INSERT INTO "runs" VALUES('run_0663fd2f3a5e16e46421e1ab',1798788930493994,NULL,'single','gateway','queued','',15,'run_0663fd2f3a5e16e46421e1ab
single
with [redacted] in it');
INSERT INTO "runs" VALUES('run_f24b8dd7c8494e778e0fd9b7cd8c995d',1798788930531459,1798788930531459,'claude','action','succeeded','',16,'run_f24b8dd7c8494e778e0fd9b7cd8c995d
claude');
CREATE TABLE stopline_format (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT stopline_format_pkc PRIMARY KEY (version_num)
);
INSERT INTO "stopline_format" VALUES('1');
CREATE INDEX events_by_run ON events (run, id);
CREATE INDEX runs_by_time ON runs (created_at, id);
CREATE INDEX runs_by_state ON runs (state, created_at, id);
CREATE INDEX runs_by_label ON runs (label, created_at, id);
CREATE INDEX runs_by_agent ON runs (agent, created_at, id);
CREATE INDEX runs_by_surface ON runs (surface, created_at, id);
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run);
COMMIT;
