-- A store as format 1 wrote it. Every later release must open it; never edit it.
CREATE TABLE ail_meta ( version INTEGER NOT NULL );
CREATE TABLE ail_conversations ( owner TEXT NOT NULL, name TEXT NOT NULL, log TEXT NOT NULL, length INTEGER NOT NULL, updated DOUBLE NOT NULL, PRIMARY KEY (owner, name) );
CREATE TABLE ail_changes ( log TEXT NOT NULL, position INTEGER NOT NULL, change TEXT NOT NULL, PRIMARY KEY (log, position) );
CREATE TABLE ail_memories ( id INTEGER NOT NULL, owner TEXT NOT NULL, key_digest TEXT NOT NULL, space TEXT NOT NULL, sketch BLOB, item TEXT NOT NULL, vector BLOB, PRIMARY KEY (id) );
CREATE INDEX ail_memories_sketches ON ail_memories (owner, space, sketch);
CREATE INDEX ail_memories_by_age ON ail_memories (owner, id);
CREATE UNIQUE INDEX ail_memories_by_key ON ail_memories (owner, key_digest);
CREATE VIRTUAL TABLE ail_memory_tokens USING fts5(tokens, detail=none);
CREATE TRIGGER ail_memory_deleted AFTER DELETE ON ail_memories BEGIN DELETE FROM ail_memory_tokens WHERE rowid = old.id; END;
INSERT INTO ail_meta VALUES (1);
INSERT INTO ail_conversations VALUES ('王', 'c', '72db00fe06598b0981226b32', 4, 1.79891296990603423121e+09);
INSERT INTO ail_changes VALUES ('72db00fe06598b0981226b32', 1, '{"entries": [["background", "fact"]]}');
INSERT INTO ail_changes VALUES ('72db00fe06598b0981226b32', 2, '{"entries": [["user", "1"], ["assistant", "r"]]}');
INSERT INTO ail_changes VALUES ('72db00fe06598b0981226b32', 3, '{"entries": [["background", "fact"], ["summary", "gist"]], "replaces": 3, "digest": "945ee246e4eb111e1aa61ba478e08371a4d5601bb5b8fa0a314eeabcc9d6ae2d"}');
INSERT INTO ail_changes VALUES ('72db00fe06598b0981226b32', 4, '{"entries": [["user", "2"], ["assistant", "r"]]}');
INSERT INTO ail_memories VALUES (1842086881184452043, '王', 'd5aa26f09498bcbde9bb9ccdca50b657c7225a26', 'topics/4', X'1990684236680DCB99CB9BB7DAE09FAF2608C2EF88FEFE4FF436C36D23BAA36B502A3E755FCE89D642108EFEA7CA6F187EABC57907AE2639023BA97A1858ABE92E518DB75BC3B935', '["pet", "一只猫", ["home"]]', X'9BC8CB3DC2BA7E3F0000000000000000');
INSERT INTO ail_memory_tokens (rowid, tokens) VALUES (1842086881184452043, 'b803ecf677be2be5 fce06d12181c1907 b1edbfc7a6cf6cb8 76c94a6306befec4 c3f94fe717b52eb9 705abb892f195499');
