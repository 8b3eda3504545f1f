BEGIN TRANSACTION;
CREATE TABLE calls (
  run_id TEXT NOT NULL,
  trial_id TEXT NOT NULL,
  purpose TEXT NOT NULL,
  number INTEGER NOT NULL,
  started_at REAL NOT NULL,
  path TEXT NOT NULL,
  protocol TEXT,
  upstream_protocol TEXT,
  asked_model TEXT,
  sent_model TEXT,
  served_model TEXT,
  served_by TEXT,
  status INTEGER,
  attempts INTEGER NOT NULL,
  input_tokens INTEGER,
  cache_read_tokens INTEGER,
  cache_write_tokens INTEGER,
  output_tokens INTEGER,
  reasoning_tokens INTEGER,
  estimated INTEGER NOT NULL,
  cost_usd REAL,
  cost_source TEXT,
  ttft_ms REAL,
  total_ms REAL,
  stop TEXT NOT NULL,
  raw_stop TEXT,
  tool_calls INTEGER NOT NULL,
  error TEXT,
  fault TEXT,
  changes TEXT NOT NULL,
  PRIMARY KEY (run_id, trial_id, purpose, number),
  FOREIGN KEY (run_id, trial_id) REFERENCES trials ON DELETE CASCADE
);
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+1','trial',1,1.79890858344766139988e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,34,0,NULL,3,NULL,0,4.9e-05,'config',8.08520600003248546272e+00,8.15448999946966,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+1','judge',1,1.79890858352299714086e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,879,0,NULL,26,NULL,0,0.001009,'config',6.40747599936730694025e+00,6.41114100017148302868e+00,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+3','trial',1,1.79890858344920635228e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,34,0,NULL,3,NULL,0,4.9e-05,'config',7.97071500073798233643e+00,7.99927700063562951982e+00,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+3','judge',1,1.79890858352740097047e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,879,0,NULL,26,NULL,0,0.001009,'config',1.61822410000240779481e+01,1.61860870002783485688e+01,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+2','trial',1,1.79890858344899559019e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,34,0,NULL,3,NULL,0,4.9e-05,'config',8.02962300076615,8.06859200019971467554e+00,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+2','judge',1,1.79890858352792882917e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,879,0,NULL,26,NULL,0,0.001009,'config',2.32198029998471611179e+01,2.32246599998688907362e+01,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+4','trial',1,1.79890858344934678075e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,34,0,NULL,3,NULL,0,4.9e-05,'config',38.8200549996327,3.88988329996209358796e+01,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+4','judge',1,1.79890858355588555334e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,879,0,NULL,26,NULL,0,0.001009,'config',1.40492099944822257384e+00,1.41430499934358522295e+00,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+5','trial',1,1.79890858349963450426e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,34,0,NULL,3,NULL,0,4.9e-05,'config',1.155857000412652269e+00,1.22827599989250302314e+00,'complete','stop',0,NULL,NULL,'[]');
INSERT INTO "calls" VALUES('20270102-164943-37137b4','capital@main+5','judge',1,1.79890858355630064015e+09,'/chat/completions','openai-chat','openai-chat',NULL,'rules.yaml','rules.yaml',NULL,200,1,879,0,NULL,26,NULL,0,0.001009,'config',1.32455000039044534787e+00,1.32643300003110198304e+00,'complete','stop',0,NULL,NULL,'[]');
CREATE TABLE runs (
  run_id TEXT PRIMARY KEY,
  command TEXT NOT NULL,
  config TEXT NOT NULL,
  commit_id TEXT,
  started_at REAL NOT NULL,
  finished_at REAL,
  exit_code INTEGER
);
INSERT INTO "runs" VALUES('20270102-164943-37137b4','record','canaryone.yaml',NULL,1.79890858337070560449e+09,1798908583.5706,0);
CREATE TABLE scores (
  run_id TEXT NOT NULL,
  trial_id TEXT NOT NULL,
  total REAL NOT NULL,
  action REAL NOT NULL,
  grounding REAL NOT NULL,
  verification REAL NOT NULL,
  efficiency REAL NOT NULL,
  evidence TEXT NOT NULL,
  PRIMARY KEY (run_id, trial_id),
  FOREIGN KEY (run_id, trial_id) REFERENCES trials ON DELETE CASCADE
);
INSERT INTO "scores" VALUES('20270102-164943-37137b4','capital@main+1',85.0,25.0,20.0,15.0,25.0,'{"action": "No tools were offered.", "grounding": "It answered.", "verification": "It answered.", "efficiency": "1 of 1 reply brought something new."}');
INSERT INTO "scores" VALUES('20270102-164943-37137b4','capital@main+3',85.0,25.0,20.0,15.0,25.0,'{"action": "No tools were offered.", "grounding": "It answered.", "verification": "It answered.", "efficiency": "1 of 1 reply brought something new."}');
INSERT INTO "scores" VALUES('20270102-164943-37137b4','capital@main+2',85.0,25.0,20.0,15.0,25.0,'{"action": "No tools were offered.", "grounding": "It answered.", "verification": "It answered.", "efficiency": "1 of 1 reply brought something new."}');
INSERT INTO "scores" VALUES('20270102-164943-37137b4','capital@main+4',85.0,25.0,20.0,15.0,25.0,'{"action": "No tools were offered.", "grounding": "It answered.", "verification": "It answered.", "efficiency": "1 of 1 reply brought something new."}');
INSERT INTO "scores" VALUES('20270102-164943-37137b4','capital@main+5',85.0,25.0,20.0,15.0,25.0,'{"action": "No tools were offered.", "grounding": "It answered.", "verification": "It answered.", "efficiency": "1 of 1 reply brought something new."}');
CREATE TABLE trials (
  run_id TEXT NOT NULL,
  trial_id TEXT NOT NULL,
  task TEXT NOT NULL,
  lane TEXT NOT NULL,
  number INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  status TEXT NOT NULL,
  reason TEXT,
  started_at REAL NOT NULL,
  duration_s REAL NOT NULL,
  cost_usd REAL,
  cold_cost_usd REAL,
  input_tokens INTEGER,
  cache_read_tokens INTEGER,
  cache_write_tokens INTEGER,
  output_tokens INTEGER,
  PRIMARY KEY (run_id, trial_id)
);
INSERT INTO "trials" VALUES('20270102-164943-37137b4','capital@main+1','capital','main',1,0,'pass',NULL,1.79890858344749164578e+09,0.01,4.9e-05,4.9e-05,34,0,NULL,3);
INSERT INTO "trials" VALUES('20270102-164943-37137b4','capital@main+3','capital','main',3,0,'pass',NULL,1.79890858344759631149e+09,0.011,4.9e-05,4.9e-05,34,0,NULL,3);
INSERT INTO "trials" VALUES('20270102-164943-37137b4','capital@main+2','capital','main',2,0,'pass',NULL,1.79890858344756960872e+09,0.011,4.9e-05,4.9e-05,34,0,NULL,3);
INSERT INTO "trials" VALUES('20270102-164943-37137b4','capital@main+4','capital','main',4,0,'pass',NULL,1.79890858344762134555e+09,0.041,4.9e-05,4.9e-05,34,0,NULL,3);
INSERT INTO "trials" VALUES('20270102-164943-37137b4','capital@main+5','capital','main',5,0,'pass',NULL,1.79890858349949979777e+09,0.002,4.9e-05,4.9e-05,34,0,NULL,3);
COMMIT;
PRAGMA user_version = 1;
