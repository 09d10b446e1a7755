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
INSERT INTO "events" VALUES(1,1798790323383722,'run.queued','run_0663fd82402d89d13bf4fc01',NULL,'{"type":"run.queued","run":"run_0663fd82402d89d13bf4fc01","at":"2027-01-01T07:58:43.383722Z"}','{"contract":"1.0.0","id":"run_0663fd82402d89d13bf4fc01","surface":"gateway","agent":"echo","state":"queued","ended_by":null,"created_at":"2027-01-01T07:58:43.383722Z","started_at":null,"ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(2,1798790323392682,'run.started','run_0663fd82402d89d13bf4fc01',NULL,'{"type":"run.started","run":"run_0663fd82402d89d13bf4fc01","at":"2027-01-01T07:58:43.392682Z"}','{"contract":"1.0.0","id":"run_0663fd82402d89d13bf4fc01","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:58:43.383722Z","started_at":"2027-01-01T07:58:43.392625Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(3,1798790323392845,'attempt.started','run_0663fd82402d89d13bf4fc01',NULL,'{"type":"attempt.started","run":"run_0663fd82402d89d13bf4fc01","at":"2027-01-01T07:58:43.392845Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd82402d89d13bf4fc01","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:58:43.383722Z","started_at":"2027-01-01T07:58:43.392625Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.392826Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(4,1798790323392931,'run.updated','run_0663fd82402d89d13bf4fc01',NULL,'{"type":"run.updated","run":"run_0663fd82402d89d13bf4fc01","at":"2027-01-01T07:58:43.392931Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd82402d89d13bf4fc01","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:58:43.383722Z","started_at":"2027-01-01T07:58:43.392625Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.392826Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fd82402d89d13bf4fc01"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(5,1798790323416115,'answer','run_0663fd82402d89d13bf4fc01',NULL,'{"type":"answer","run":"run_0663fd82402d89d13bf4fc01","at":"2027-01-01T07:58:43.416115Z","attempt":1,"text":"Déjà vu"}',NULL);
INSERT INTO "events" VALUES(6,1798790323421022,'run.updated','run_0663fd82402d89d13bf4fc01',NULL,'{"type":"run.updated","run":"run_0663fd82402d89d13bf4fc01","at":"2027-01-01T07:58:43.421022Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd82402d89d13bf4fc01","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:58:43.383722Z","started_at":"2027-01-01T07:58:43.392625Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.392826Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fd82402d89d13bf4fc01"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(7,1798790323421185,'attempt.ended','run_0663fd82402d89d13bf4fc01',NULL,'{"type":"attempt.ended","run":"run_0663fd82402d89d13bf4fc01","at":"2027-01-01T07:58:43.421185Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd82402d89d13bf4fc01","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T07:58:43.383722Z","started_at":"2027-01-01T07:58:43.392625Z","ended_at":null,"prompt":"Déjà vu","answer":"Déjà vu","answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.392826Z","ended_at":"2027-01-01T07:58:43.421161Z","exit_code":0,"stderr":"","failure":null,"decision":"done","wait":null,"session":null,"handle":"run_0663fd82402d89d13bf4fc01"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(8,1798790323421228,'run.ended','run_0663fd82402d89d13bf4fc01',NULL,'{"type":"run.ended","run":"run_0663fd82402d89d13bf4fc01","at":"2027-01-01T07:58:43.421228Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd82402d89d13bf4fc01","surface":"gateway","agent":"echo","state":"succeeded","ended_by":"agent","created_at":"2027-01-01T07:58:43.383722Z","started_at":"2027-01-01T07:58:43.392625Z","ended_at":"2027-01-01T07:58:43.421220Z","prompt":"Déjà vu","answer":"Déjà vu","answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.392826Z","ended_at":"2027-01-01T07:58:43.421161Z","exit_code":0,"stderr":"","failure":null,"decision":"done","wait":null,"session":null,"handle":"run_0663fd82402d89d13bf4fc01"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(9,1798790323438899,'run.ended','run_b8374d784e9c457a82a0794682f886dc',NULL,'{"type":"run.ended","run":"run_b8374d784e9c457a82a0794682f886dc","at":"2027-01-01T07:58:43.438899Z"}','{"contract":"1.0.0","id":"run_b8374d784e9c457a82a0794682f886dc","surface":"action","agent":"claude","state":"failed","ended_by":"agent","created_at":"2027-01-01T07:58:43.438899Z","started_at":"2027-01-01T07:58:43.438899Z","ended_at":"2027-01-01T07:58:43.438899Z","prompt":null,"answer":null,"answer_cut":false,"tools_ran":false,"failure":{"label":"provider-auth","kind":"auth","evidence":"structured","stop":true,"retryable":false,"retry_after":null,"detail":"the key was refused","agent_stated":null},"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.438899Z","ended_at":"2027-01-01T07:58:43.438899Z","exit_code":null,"stderr":"","failure":{"label":"provider-auth","kind":"auth","evidence":"structured","stop":true,"retryable":false,"retry_after":null,"detail":"the key was refused","agent_stated":null},"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":{"repository":"acme/shop","job_url":"https://ci.example/1"}}');
INSERT INTO "events" VALUES(10,1798790323468009,'relay.failure',NULL,'down','{"type":"relay.failure","upstream":"down","at":"2027-01-01T07:58:43.468009Z","failure":{"label":"provider-unavailable","kind":"network","evidence":"structured","stop":false,"retryable":true,"retry_after":null,"detail":"the connection to the upstream failed: Cannot connect to host 127.0.0.1:42223 ssl:default [Connect call failed (''127.0.0.1'', 42223)]","agent_stated":null},"remedy":"error","status":null,"fallback":null,"count":1}',NULL);
INSERT INTO "events" VALUES(11,1798790323516013,'run.queued','run_0663fd8242325463452ef6cf',NULL,'{"type":"run.queued","run":"run_0663fd8242325463452ef6cf","at":"2027-01-01T07:58:43.516013Z"}','{"contract":"1.0.0","id":"run_0663fd8242325463452ef6cf","surface":"gateway","agent":"single","state":"queued","ended_by":null,"created_at":"2027-01-01T07:58:43.516013Z","started_at":null,"ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(12,1798790323524438,'run.started','run_0663fd8242325463452ef6cf',NULL,'{"type":"run.started","run":"run_0663fd8242325463452ef6cf","at":"2027-01-01T07:58:43.524438Z"}','{"contract":"1.0.0","id":"run_0663fd8242325463452ef6cf","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T07:58:43.516013Z","started_at":"2027-01-01T07:58:43.524408Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(13,1798790323524555,'attempt.started','run_0663fd8242325463452ef6cf',NULL,'{"type":"attempt.started","run":"run_0663fd8242325463452ef6cf","at":"2027-01-01T07:58:43.524555Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd8242325463452ef6cf","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T07:58:43.516013Z","started_at":"2027-01-01T07:58:43.524408Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.524538Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(14,1798790323524616,'run.updated','run_0663fd8242325463452ef6cf',NULL,'{"type":"run.updated","run":"run_0663fd8242325463452ef6cf","at":"2027-01-01T07:58:43.524616Z","attempt":1}','{"contract":"1.0.0","id":"run_0663fd8242325463452ef6cf","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T07:58:43.516013Z","started_at":"2027-01-01T07:58:43.524408Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.524538Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fd8242325463452ef6cf"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(15,1798790323565390,'run.queued','run_0663fd8242f3367919d2f914',NULL,'{"type":"run.queued","run":"run_0663fd8242f3367919d2f914","at":"2027-01-01T07:58:43.565390Z"}','{"contract":"1.0.0","id":"run_0663fd8242f3367919d2f914","surface":"gateway","agent":"single","state":"queued","ended_by":null,"created_at":"2027-01-01T07:58:43.565390Z","started_at":null,"ended_at":null,"prompt":"with [redacted] in it","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(16,1798790323604024,'run.ended','run_23c9f24da0574d05a006901f3fb88c33',NULL,'{"type":"run.ended","run":"run_23c9f24da0574d05a006901f3fb88c33","at":"2027-01-01T07:58:43.604024Z"}','{"contract":"1.0.0","id":"run_23c9f24da0574d05a006901f3fb88c33","surface":"action","agent":"claude","state":"succeeded","ended_by":"agent","created_at":"2027-01-01T07:58:43.604024Z","started_at":"2027-01-01T07:58:43.604024Z","ended_at":"2027-01-01T07:58:43.604024Z","prompt":null,"answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T07:58:43.604024Z","ended_at":"2027-01-01T07:58:43.604024Z","exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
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
INSERT INTO "idempotency_keys" VALUES('2c70e12b7a0646f92279f427c7b38e7334d8e5389cff167a1dc30e73f826b683','97b5dab211f54957e7829b146717c789df9e33a62902f5410e060e3874ebceac','run_0663fd8242325463452ef6cf');
CREATE TABLE jobs (
	run TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	owner INTEGER, 
	cancelled BOOLEAN NOT NULL, 
	sealed BOOLEAN NOT NULL, 
	prompt BLOB NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "jobs" VALUES('run_0663fd8242325463452ef6cf','single',2023213672,0,0,X'6669727374');
INSERT INTO "jobs" VALUES('run_0663fd8242f3367919d2f914','single',2023213672,0,1,X'67414141414142724E31797A3676744B6D466F6841705F4D716574506647434435574A6F456274563174656F6975746A5F5477514E5361396C49647A524875465A723634444948546E6566332D78355169346853385756355843394349595A334C70355954626A756D2D30356D736565444C55346E757668705654542D444E4736644D4E736155505A315651');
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
INSERT INTO "relay_counts" VALUES(60,1798790280,'down','relay.failure','provider-unavailable','error',1,1798790323468009,1798790323468009,10);
INSERT INTO "relay_counts" VALUES(3600,1798786800,'down','relay.failure','provider-unavailable','error',1,1798790323468009,1798790323468009,10);
INSERT INTO "relay_counts" VALUES(86400,1798761600,'down','relay.failure','provider-unavailable','error',1,1798790323468009,1798790323468009,10);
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
INSERT INTO "run_counts" VALUES(60,1798790280,'claude','action','failed','provider-auth',1,1798790323438899,1798790323438899,'run_b8374d784e9c457a82a0794682f886dc');
INSERT INTO "run_counts" VALUES(60,1798790280,'claude','action','succeeded','',1,1798790323604024,1798790323604024,'run_23c9f24da0574d05a006901f3fb88c33');
INSERT INTO "run_counts" VALUES(60,1798790280,'echo','gateway','succeeded','',1,1798790323421220,1798790323421220,'run_0663fd82402d89d13bf4fc01');
INSERT INTO "run_counts" VALUES(3600,1798786800,'claude','action','failed','provider-auth',1,1798790323438899,1798790323438899,'run_b8374d784e9c457a82a0794682f886dc');
INSERT INTO "run_counts" VALUES(3600,1798786800,'claude','action','succeeded','',1,1798790323604024,1798790323604024,'run_23c9f24da0574d05a006901f3fb88c33');
INSERT INTO "run_counts" VALUES(3600,1798786800,'echo','gateway','succeeded','',1,1798790323421220,1798790323421220,'run_0663fd82402d89d13bf4fc01');
INSERT INTO "run_counts" VALUES(86400,1798761600,'claude','action','failed','provider-auth',1,1798790323438899,1798790323438899,'run_b8374d784e9c457a82a0794682f886dc');
INSERT INTO "run_counts" VALUES(86400,1798761600,'claude','action','succeeded','',1,1798790323604024,1798790323604024,'run_23c9f24da0574d05a006901f3fb88c33');
INSERT INTO "run_counts" VALUES(86400,1798761600,'echo','gateway','succeeded','',1,1798790323421220,1798790323421220,'run_0663fd82402d89d13bf4fc01');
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
INSERT INTO "runs" VALUES('run_0663fd82402d89d13bf4fc01',1798790323383722,1798790323421220,'echo','gateway','succeeded','',8,'run_0663fd82402d89d13bf4fc01
echo
déjà vu');
INSERT INTO "runs" VALUES('run_b8374d784e9c457a82a0794682f886dc',1798790323438899,1798790323438899,'claude','action','failed','provider-auth',9,'run_b8374d784e9c457a82a0794682f886dc
claude
acme/shop
the key was refused');
INSERT INTO "runs" VALUES('run_0663fd8242325463452ef6cf',1798790323516013,NULL,'single','gateway','running','',14,'run_0663fd8242325463452ef6cf
single
first');
INSERT INTO "runs" VALUES('run_0663fd8242f3367919d2f914',1798790323565390,NULL,'single','gateway','queued','',15,'run_0663fd8242f3367919d2f914
single
with [redacted] in it');
INSERT INTO "runs" VALUES('run_23c9f24da0574d05a006901f3fb88c33',1798790323604024,1798790323604024,'claude','action','succeeded','',16,'run_23c9f24da0574d05a006901f3fb88c33
claude');
CREATE TABLE stopline_format (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT stopline_format_pkc PRIMARY KEY (version_num)
);
INSERT INTO "stopline_format" VALUES('1');
CREATE INDEX events_by_run ON events (run, id);
CREATE INDEX runs_by_time ON runs (created_at, id);
CREATE INDEX runs_by_surface ON runs (surface, created_at, id);
CREATE INDEX runs_by_state ON runs (state, created_at, id);
CREATE INDEX runs_by_agent ON runs (agent, created_at, id);
CREATE INDEX runs_by_label ON runs (label, created_at, id);
CREATE INDEX idempotency_keys_by_run ON idempotency_keys (run);
COMMIT;
