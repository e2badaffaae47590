"""The tables of a study, as the steps from one format version to the next. A new study takes them all."""

# Who gave the labels that came with a table.
IMPORTED = "imported"
# Cases that no round has ranked yet come last, in the order in which they were added.
UNRANKED = 2**31
NEEDS_READING = "label IS NULL AND disputed = 0 AND problem IS NULL AND removed IS NULL"
IS_QUEUED = f"{NEEDS_READING} AND is_test = 0"
# A case that waits for its second reading comes first, since its first is of no use until then.
QUEUE_ORDER = "readings = 0, rank, id"

_VERSION_1 = """
CREATE TABLE settings (json TEXT NOT NULL);
CREATE TABLE patients (key TEXT PRIMARY KEY, is_test INTEGER NOT NULL);
CREATE TABLE cases (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    key TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    patient TEXT NOT NULL,
    patient_key TEXT NOT NULL REFERENCES patients,
    is_test INTEGER NOT NULL,
    added_at TEXT NOT NULL,
    problem TEXT,
    label TEXT,
    labelled_by TEXT,
    rank INTEGER NOT NULL
);
CREATE INDEX queue ON cases (rank, id) WHERE label IS NULL AND is_test = 0 AND problem IS NULL;
CREATE INDEX states ON cases (is_test, label, problem);
CREATE TABLE sources (
    case_id INTEGER PRIMARY KEY REFERENCES cases,
    json TEXT NOT NULL,
    columns TEXT NOT NULL
);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY,
    case_id INTEGER NOT NULL REFERENCES cases,
    label TEXT NOT NULL,
    annotator TEXT NOT NULL COLLATE NOCASE,
    labelled_at TEXT NOT NULL,
    saw_guess INTEGER NOT NULL,
    undone_at TEXT
);
CREATE INDEX labels_of_case ON labels (case_id);
CREATE TABLE claims (
    case_id INTEGER PRIMARY KEY REFERENCES cases,
    annotator TEXT NOT NULL COLLATE NOCASE,
    expires REAL NOT NULL
);
CREATE TABLE skips (
    case_id INTEGER NOT NULL REFERENCES cases,
    annotator TEXT NOT NULL COLLATE NOCASE,
    PRIMARY KEY (case_id, annotator)
);
CREATE TABLE rounds (
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    finished_at TEXT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (number, kind)
);
CREATE TABLE scores (
    case_id INTEGER PRIMARY KEY REFERENCES cases,
    round INTEGER NOT NULL,
    entropy REAL NOT NULL,
    probabilities TEXT
);
"""

_VERSION_2 = f"""
-- With label and labelled_by, readings and disputed are what the case's rows in labels come to.
ALTER TABLE cases ADD readings INTEGER NOT NULL DEFAULT 0;
ALTER TABLE cases ADD disputed INTEGER NOT NULL DEFAULT 0;
-- The label that the latest model has been trained on.
ALTER TABLE cases ADD learnt TEXT;
ALTER TABLE cases ADD remark TEXT;
ALTER TABLE cases ADD removed TEXT;
ALTER TABLE labels ADD comment TEXT NOT NULL DEFAULT '';
ALTER TABLE labels ADD seconds REAL;
ALTER TABLE labels ADD blind INTEGER NOT NULL DEFAULT 0;
ALTER TABLE labels ADD adjudication INTEGER NOT NULL DEFAULT 0;
ALTER TABLE claims ADD taken REAL;
-- All that is known to mean one patient: codes, images and hashes of DICOM's PatientID.
CREATE TABLE aliases (alias TEXT PRIMARY KEY, patient_key TEXT NOT NULL);
-- Cases whose aliases have yet to be looked up.
CREATE TABLE unlinked (case_id INTEGER PRIMARY KEY REFERENCES cases);
CREATE TABLE salt (value BLOB NOT NULL);
CREATE TABLE teachings (finished_at TEXT NOT NULL, json TEXT NOT NULL);
INSERT INTO salt VALUES (randomblob(16));
INSERT INTO unlinked SELECT id FROM cases;
-- Version 1 let the latest label stand. It stays, and waits for adjudication if another reader's differs.
UPDATE cases SET (readings, disputed) = (
    SELECT count(*), count(DISTINCT label) > 1 FROM labels WHERE id IN (
        SELECT max(id) FROM labels WHERE case_id = cases.id AND undone_at IS NULL GROUP BY annotator));
UPDATE cases SET learnt = (
    SELECT label FROM labels WHERE case_id = cases.id AND undone_at IS NULL AND id <= (
        SELECT max(json_extract(json, '$.last_label')) FROM rounds WHERE kind = cases.kind)
    ORDER BY id DESC LIMIT 1) WHERE is_test = 0;
DROP INDEX queue;
CREATE INDEX queue ON cases ({QUEUE_ORDER}) WHERE {IS_QUEUED};
CREATE INDEX patient ON cases (patient_key);
CREATE INDEX labels_of_reader ON labels (annotator, case_id);
"""

STEPS = (_VERSION_1, _VERSION_2)
