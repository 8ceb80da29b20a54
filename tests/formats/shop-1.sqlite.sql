-- A SQLite store as format 1 left it after shop.py. Every later release must open it; never edit it.
-- Keys: {"pay A1-private": "6b331f457753edac5780cd97cd11ea49", "mail A1-private": "9a94b6ba457d0236eed3f8a2630fdf3e", "pay B2": "58b4351f293e00c40a359c25f8d5c65f", "mail B2": "c75cd9f11fc7afe9d5894eec3a731f55", "pay May-private": "fd476e467b0c278d7affa6e97e30f509", "pay apple": "c6566d930f962058ff49a8b5ceb17e46", "pay pear": "fbb7c3634d96c63e16bb1af8eaa4e56e", "pay 荔枝": "4ac1d9308c8ac83da11817c4c9d815db", "pay fig-private": "eb168a045b3be73f155c7f51029fb6a3", "pay A3-private deposit": "f5855c2b6a8b29e34f5d0c929a24eb38", "pay p0": "ef0b6a0003732b2579f0432b89bb6d73", "mail p0": "2e806f677886ef63ce351fe3ae3d6be5", "pay p1": "63e2f415b775c11ab0f1cd6724b70b10", "mail p1": "605258f9d0375f5cc016b849799dec1a", "pay p2": "fab047b3e309b985effb4c904eff27c7", "mail p2": "9ab8c2c5a6fed961a2b1a632eb8764cb"}
BEGIN;
CREATE TABLE ail_meta ( version INTEGER NOT NULL );
INSERT INTO ail_meta VALUES(1);
CREATE TABLE ail_conversations ( owner TEXT NOT NULL, name TEXT NOT NULL, log TEXT NOT NULL, length INTEGER NOT NULL, updated DOUBLE NOT NULL, PRIMARY KEY (owner, name) );
INSERT INTO ail_conversations VALUES('ada-lovelace','chat','d3c0a33537799452edf8e7fa',1,1.79908792579030323032e+09);
CREATE TABLE ail_changes ( log TEXT NOT NULL, position INTEGER NOT NULL, change TEXT NOT NULL, PRIMARY KEY (log, position) );
INSERT INTO ail_changes VALUES('d3c0a33537799452edf8e7fa',1,'{"entries": [["user", "Hello-private"], ["assistant", "HELLO-PRIVATE"]]}');
CREATE TABLE ail_memories ( id INTEGER NOT NULL, owner TEXT NOT NULL, key_digest TEXT NOT NULL, space TEXT NOT NULL, sketch BLOB, item TEXT NOT NULL, vector BLOB, PRIMARY KEY (id) );
INSERT INTO ail_memories VALUES(1842266036011205488,'ada-lovelace','8a1648a1302d4a7108d280614e245924ba60c72b','',NULL,'["drink", "Likes tea-private", []]',NULL);
CREATE TABLE ail_jobs ( owner TEXT NOT NULL, name TEXT NOT NULL, calls DOUBLE NOT NULL, tokens DOUBLE NOT NULL, cost DOUBLE NOT NULL, free_at DOUBLE NOT NULL, PRIMARY KEY (owner, name) );
CREATE TABLE ail_questions ( id TEXT NOT NULL, owner TEXT NOT NULL, run TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, asked DOUBLE NOT NULL, answer TEXT, PRIMARY KEY (id) );
INSERT INTO ail_questions VALUES('0e4853096add062c7c633e74d0aee6ea63b62f90e2e6337a','ada-lovelace','d28e3bb448013e725c5cf3e8','confirm','"Refund the rest of A3-private?"',1.79908792794419312476e+09,NULL);
CREATE TABLE ail_holders ( owner TEXT NOT NULL, workflows TEXT NOT NULL, PRIMARY KEY (owner, workflows) );
CREATE VIRTUAL TABLE ail_memory_tokens USING fts5(tokens, detail=none);
INSERT INTO ail_memory_tokens(rowid,tokens) VALUES(1842266036011205488,'1448ee34411ed414 05e1455cb4d1fe94 3b8bdebe56ef3896');
CREATE UNIQUE INDEX ail_memories_by_key ON ail_memories (owner, key_digest);
CREATE INDEX ail_memories_by_age ON ail_memories (owner, id);
CREATE INDEX ail_memories_sketches ON ail_memories (owner, space, sketch);
CREATE INDEX ix_ail_questions_run ON ail_questions (run);
CREATE INDEX ix_ail_questions_owner ON ail_questions (owner);
CREATE TRIGGER ail_memory_deleted AFTER DELETE ON ail_memories BEGIN DELETE FROM ail_memory_tokens WHERE rowid = old.id; END;
COMMIT;
