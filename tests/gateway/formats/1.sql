BEGIN TRANSACTION;
CREATE TABLE events (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	type TEXT NOT NULL, 
	run TEXT, 
	upstream TEXT, 
	data TEXT NOT NULL, 
	brief TEXT, 
	record TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1,1798792159332967,'run.queued','run_0663fdefae8a4dd4e7a612c9',NULL,'{"type":"run.queued","run":"run_0663fdefae8a4dd4e7a612c9","at":"2027-01-01T08:29:19.332967Z"}',NULL,'{"contract":"1.0.0","id":"run_0663fdefae8a4dd4e7a612c9","surface":"gateway","agent":"echo","state":"queued","ended_by":null,"created_at":"2027-01-01T08:29:19.332967Z","started_at":null,"ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(2,1798792159339512,'run.started','run_0663fdefae8a4dd4e7a612c9',NULL,'{"type":"run.started","run":"run_0663fdefae8a4dd4e7a612c9","at":"2027-01-01T08:29:19.339512Z"}',NULL,'{"contract":"1.0.0","id":"run_0663fdefae8a4dd4e7a612c9","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T08:29:19.332967Z","started_at":"2027-01-01T08:29:19.339481Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(3,1798792159339617,'attempt.started','run_0663fdefae8a4dd4e7a612c9',NULL,'{"type":"attempt.started","run":"run_0663fdefae8a4dd4e7a612c9","at":"2027-01-01T08:29:19.339617Z","attempt":1}',NULL,'{"contract":"1.0.0","id":"run_0663fdefae8a4dd4e7a612c9","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T08:29:19.332967Z","started_at":"2027-01-01T08:29:19.339481Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.339603Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(4,1798792159339671,'run.updated','run_0663fdefae8a4dd4e7a612c9',NULL,'{"type":"run.updated","run":"run_0663fdefae8a4dd4e7a612c9","at":"2027-01-01T08:29:19.339671Z","attempt":1}',NULL,'{"contract":"1.0.0","id":"run_0663fdefae8a4dd4e7a612c9","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T08:29:19.332967Z","started_at":"2027-01-01T08:29:19.339481Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.339603Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fdefae8a4dd4e7a612c9"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(5,1798792159344227,'answer','run_0663fdefae8a4dd4e7a612c9',NULL,'{"type":"answer","run":"run_0663fdefae8a4dd4e7a612c9","at":"2027-01-01T08:29:19.344227Z","attempt":1,"text":"Déjà vu"}',NULL,NULL);
INSERT INTO "events" VALUES(6,1798792159345069,'run.updated','run_0663fdefae8a4dd4e7a612c9',NULL,'{"type":"run.updated","run":"run_0663fdefae8a4dd4e7a612c9","at":"2027-01-01T08:29:19.345069Z","attempt":1}',NULL,'{"contract":"1.0.0","id":"run_0663fdefae8a4dd4e7a612c9","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T08:29:19.332967Z","started_at":"2027-01-01T08:29:19.339481Z","ended_at":null,"prompt":"Déjà vu","answer":null,"answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.339603Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fdefae8a4dd4e7a612c9"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(7,1798792159345164,'attempt.ended','run_0663fdefae8a4dd4e7a612c9',NULL,'{"type":"attempt.ended","run":"run_0663fdefae8a4dd4e7a612c9","at":"2027-01-01T08:29:19.345164Z","attempt":1}',NULL,'{"contract":"1.0.0","id":"run_0663fdefae8a4dd4e7a612c9","surface":"gateway","agent":"echo","state":"running","ended_by":null,"created_at":"2027-01-01T08:29:19.332967Z","started_at":"2027-01-01T08:29:19.339481Z","ended_at":null,"prompt":"Déjà vu","answer":"Déjà vu","answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.339603Z","ended_at":"2027-01-01T08:29:19.345148Z","exit_code":0,"stderr":"","failure":null,"decision":"done","wait":null,"session":null,"handle":"run_0663fdefae8a4dd4e7a612c9"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(8,1798792159345186,'run.ended','run_0663fdefae8a4dd4e7a612c9',NULL,'{"type":"run.ended","run":"run_0663fdefae8a4dd4e7a612c9","at":"2027-01-01T08:29:19.345186Z","attempt":1}',NULL,'{"contract":"1.0.0","id":"run_0663fdefae8a4dd4e7a612c9","surface":"gateway","agent":"echo","state":"succeeded","ended_by":"agent","created_at":"2027-01-01T08:29:19.332967Z","started_at":"2027-01-01T08:29:19.339481Z","ended_at":"2027-01-01T08:29:19.345180Z","prompt":"Déjà vu","answer":"Déjà vu","answer_cut":false,"tools_ran":true,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.339603Z","ended_at":"2027-01-01T08:29:19.345148Z","exit_code":0,"stderr":"","failure":null,"decision":"done","wait":null,"session":null,"handle":"run_0663fdefae8a4dd4e7a612c9"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(9,1798792159348487,'run.ended','run_39775f7858fc400ebfa5f3394b17163f',NULL,'{"type":"run.ended","run":"run_39775f7858fc400ebfa5f3394b17163f","at":"2027-01-01T08:29:19.348487Z"}',NULL,'{"contract":"1.0.0","id":"run_39775f7858fc400ebfa5f3394b17163f","surface":"action","agent":"claude","state":"failed","ended_by":"agent","created_at":"2027-01-01T08:29:19.348487Z","started_at":"2027-01-01T08:29:19.348487Z","ended_at":"2027-01-01T08:29:19.348487Z","prompt":null,"answer":null,"answer_cut":false,"tools_ran":false,"failure":{"label":"provider-auth","kind":"auth","evidence":"structured","stop":true,"retryable":false,"retry_after":null,"detail":"the key was refused","agent_stated":null},"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.348487Z","ended_at":"2027-01-01T08:29:19.348487Z","exit_code":null,"stderr":"","failure":{"label":"provider-auth","kind":"auth","evidence":"structured","stop":true,"retryable":false,"retry_after":null,"detail":"the key was refused","agent_stated":null},"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":{"repository":"acme/shop","job_url":"https://ci.example/1"}}');
INSERT INTO "events" VALUES(10,1798792159356478,'relay.failure',NULL,'down','{"type":"relay.failure","upstream":"down","at":"2027-01-01T08:29:19.356478Z","failure":{"label":"provider-unavailable","kind":"network","evidence":"structured","stop":false,"retryable":true,"retry_after":null,"detail":"the connection to the upstream failed: Cannot connect to host 127.0.0.1:34447 ssl:default [Connect call failed (''127.0.0.1'', 34447)]","agent_stated":null},"remedy":"error","status":null,"fallback":null,"count":1}',NULL,NULL);
INSERT INTO "events" VALUES(11,1798792159384172,'run.queued','run_0663fdefaf525c24a4e65134',NULL,'{"type":"run.queued","run":"run_0663fdefaf525c24a4e65134","at":"2027-01-01T08:29:19.384172Z"}',NULL,'{"contract":"1.0.0","id":"run_0663fdefaf525c24a4e65134","surface":"gateway","agent":"single","state":"queued","ended_by":null,"created_at":"2027-01-01T08:29:19.384172Z","started_at":null,"ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(12,1798792159386749,'run.started','run_0663fdefaf525c24a4e65134',NULL,'{"type":"run.started","run":"run_0663fdefaf525c24a4e65134","at":"2027-01-01T08:29:19.386749Z"}',NULL,'{"contract":"1.0.0","id":"run_0663fdefaf525c24a4e65134","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T08:29:19.384172Z","started_at":"2027-01-01T08:29:19.386731Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(13,1798792159386823,'attempt.started','run_0663fdefaf525c24a4e65134',NULL,'{"type":"attempt.started","run":"run_0663fdefaf525c24a4e65134","at":"2027-01-01T08:29:19.386823Z","attempt":1}',NULL,'{"contract":"1.0.0","id":"run_0663fdefaf525c24a4e65134","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T08:29:19.384172Z","started_at":"2027-01-01T08:29:19.386731Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.386811Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(14,1798792159386867,'run.updated','run_0663fdefaf525c24a4e65134',NULL,'{"type":"run.updated","run":"run_0663fdefaf525c24a4e65134","at":"2027-01-01T08:29:19.386867Z","attempt":1}',NULL,'{"contract":"1.0.0","id":"run_0663fdefaf525c24a4e65134","surface":"gateway","agent":"single","state":"running","ended_by":null,"created_at":"2027-01-01T08:29:19.384172Z","started_at":"2027-01-01T08:29:19.386731Z","ended_at":null,"prompt":"first","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.386811Z","ended_at":null,"exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":"run_0663fdefaf525c24a4e65134"}],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(15,1798792159417740,'run.queued','run_0663fdefafd57cc7ad0fa813',NULL,'{"type":"run.queued","run":"run_0663fdefafd57cc7ad0fa813","at":"2027-01-01T08:29:19.417740Z"}',NULL,'{"contract":"1.0.0","id":"run_0663fdefafd57cc7ad0fa813","surface":"gateway","agent":"single","state":"queued","ended_by":null,"created_at":"2027-01-01T08:29:19.417740Z","started_at":null,"ended_at":null,"prompt":"with [redacted] in it","answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[],"descendants":[],"origin":null}');
INSERT INTO "events" VALUES(16,1798792159424596,'run.ended','run_23183187206741a4aa92fdafe0c4f0fd',NULL,'{"type":"run.ended","run":"run_23183187206741a4aa92fdafe0c4f0fd","at":"2027-01-01T08:29:19.424596Z"}',NULL,'{"contract":"1.0.0","id":"run_23183187206741a4aa92fdafe0c4f0fd","surface":"action","agent":"claude","state":"succeeded","ended_by":"agent","created_at":"2027-01-01T08:29:19.424596Z","started_at":"2027-01-01T08:29:19.424596Z","ended_at":"2027-01-01T08:29:19.424596Z","prompt":null,"answer":null,"answer_cut":false,"tools_ran":false,"failure":null,"advice":null,"attempts":[{"number":1,"started_at":"2027-01-01T08:29:19.424596Z","ended_at":"2027-01-01T08:29:19.424596Z","exit_code":null,"stderr":"","failure":null,"decision":null,"wait":null,"session":null,"handle":null}],"descendants":[],"origin":null}');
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
INSERT INTO "idempotency_keys" VALUES('2c70e12b7a0646f92279f427c7b38e7334d8e5389cff167a1dc30e73f826b683','97b5dab211f54957e7829b146717c789df9e33a62902f5410e060e3874ebceac','run_0663fdefaf525c24a4e65134');
CREATE TABLE jobs (
	run TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	owner INTEGER, 
	cancelled BOOLEAN NOT NULL, 
	sealed BOOLEAN NOT NULL, 
	prompt BLOB NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "jobs" VALUES('run_0663fdefaf525c24a4e65134','single',1774947489,0,0,X'6669727374');
INSERT INTO "jobs" VALUES('run_0663fdefafd57cc7ad0fa813','single',1774947489,0,1,X'67414141414142724E32506671396E4F456D5537444235544F7A4E736E773235615F35654F33445961494C51574A704A6F416770414F77394C4B3478426A554650494A5158495A356B32766634736970554E624F364B4D62597730355849736E5757774A456E496636613478625A576F735F774E776C784A7356376477304F6C45524E5A652D493555526954');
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
INSERT INTO "relay_counts" VALUES(60,1798792140,'down','relay.failure','provider-unavailable','error',1,1798792159356478,1798792159356478,10);
INSERT INTO "relay_counts" VALUES(3600,1798790400,'down','relay.failure','provider-unavailable','error',1,1798792159356478,1798792159356478,10);
INSERT INTO "relay_counts" VALUES(86400,1798761600,'down','relay.failure','provider-unavailable','error',1,1798792159356478,1798792159356478,10);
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
INSERT INTO "run_counts" VALUES(60,1798792140,'claude','action','failed','provider-auth',1,1798792159348487,1798792159348487,'run_39775f7858fc400ebfa5f3394b17163f');
INSERT INTO "run_counts" VALUES(60,1798792140,'claude','action','succeeded','',1,1798792159424596,1798792159424596,'run_23183187206741a4aa92fdafe0c4f0fd');
INSERT INTO "run_counts" VALUES(60,1798792140,'echo','gateway','succeeded','',1,1798792159345180,1798792159345180,'run_0663fdefae8a4dd4e7a612c9');
INSERT INTO "run_counts" VALUES(3600,1798790400,'claude','action','failed','provider-auth',1,1798792159348487,1798792159348487,'run_39775f7858fc400ebfa5f3394b17163f');
INSERT INTO "run_counts" VALUES(3600,1798790400,'claude','action','succeeded','',1,1798792159424596,1798792159424596,'run_23183187206741a4aa92fdafe0c4f0fd');
INSERT INTO "run_counts" VALUES(3600,1798790400,'echo','gateway','succeeded','',1,1798792159345180,1798792159345180,'run_0663fdefae8a4dd4e7a612c9');
INSERT INTO "run_counts" VALUES(86400,1798761600,'claude','action','failed','provider-auth',1,1798792159348487,1798792159348487,'run_39775f7858fc400ebfa5f3394b17163f');
INSERT INTO "run_counts" VALUES(86400,1798761600,'claude','action','succeeded','',1,1798792159424596,1798792159424596,'run_23183187206741a4aa92fdafe0c4f0fd');
INSERT INTO "run_counts" VALUES(86400,1798761600,'echo','gateway','succeeded','',1,1798792159345180,1798792159345180,'run_0663fdefae8a4dd4e7a612c9');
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
INSERT INTO "runs" VALUES('run_0663fdefae8a4dd4e7a612c9',1798792159332967,1798792159345180,'echo','gateway','succeeded','',8,'run_0663fdefae8a4dd4e7a612c9
echo
déjà vu');
INSERT INTO "runs" VALUES('run_39775f7858fc400ebfa5f3394b17163f',1798792159348487,1798792159348487,'claude','action','failed','provider-auth',9,'run_39775f7858fc400ebfa5f3394b17163f
claude
acme/shop
the key was refused');
INSERT INTO "runs" VALUES('run_0663fdefaf525c24a4e65134',1798792159384172,NULL,'single','gateway','running','',14,'run_0663fdefaf525c24a4e65134
single
first');
INSERT INTO "runs" VALUES('run_0663fdefafd57cc7ad0fa813',1798792159417740,NULL,'single','gateway','queued','',15,'run_0663fdefafd57cc7ad0fa813
single
with [redacted] in it');
INSERT INTO "runs" VALUES('run_23183187206741a4aa92fdafe0c4f0fd',1798792159424596,1798792159424596,'claude','action','succeeded','',16,'run_23183187206741a4aa92fdafe0c4f0fd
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
