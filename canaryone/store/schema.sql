PRAGMA journal_mode = WAL;
BEGIN;

CREATE TABLE runs (
  run_id TEXT PRIMARY KEY,
  command TEXT NOT NULL,
  config TEXT NOT NULL,
  commit_id TEXT,
  started_at REAL NOT NULL,
  finished_at REAL,
  exit_code INTEGER
);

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

PRAGMA user_version = 1;
COMMIT;
