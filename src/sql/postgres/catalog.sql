-- PostgreSQL 15's catalog, over the tables that the user may see. catalog.c creates only what a
-- query names, and what that needs. So each statement starts with its kind and name, and may use only
-- earlier ones.
--
-- Macros read variables, never tables: a subquery could capture the names in their arguments.

-- ---- What the node gives, as $1 ----

VARIABLE pg_tarn_session = from_json($1, '{"user": "VARCHAR", "database": "VARCHAR", "pid": "INTEGER",
    "path": ["VARCHAR"], "settings": [{"name": "VARCHAR", "value": "VARCHAR"}]}');

TABLE pg_tarn_types AS SELECT unnest(from_json($1, '[{"oid": "BIGINT", "array_oid": "BIGINT",
    "name": "VARCHAR", "sql_name": "VARCHAR", "size": "SMALLINT", "category": "VARCHAR"}]'), max_depth := 2);

TABLE pg_tarn_relations AS SELECT unnest(from_json($1, '[{"oid": "BIGINT", "namespace": "VARCHAR",
    "table": "VARCHAR", "kind": "VARCHAR", "is_visible": "BOOLEAN", "is_readable": "BOOLEAN",
    "is_keyed": "BOOLEAN"}]'), max_depth := 2);

TABLE pg_tarn_columns AS SELECT unnest(from_json($1, '[{"relation": "BIGINT", "number": "SMALLINT",
    "name": "VARCHAR", "type": "BIGINT", "modifier": "INTEGER", "is_required": "BOOLEAN",
    "is_key": "BOOLEAN", "doc": "VARCHAR"}]'), max_depth := 2);

-- ---- The session ----

MACRO "current_user"() AS getvariable('pg_tarn_session')['user'];
MACRO "session_user"() AS "current_user"();
MACRO "current_role"() AS "current_user"();
MACRO pg_get_userbyid(id) AS 'tarn';
MACRO current_database() AS getvariable('pg_tarn_session')['database'];
MACRO "current_catalog"() AS current_database();
MACRO pg_backend_pid() AS getvariable('pg_tarn_session')['pid'];
MACRO current_schemas(implicit) AS list_concat(CASE WHEN implicit THEN ['pg_catalog'] END,
    list_filter(getvariable('pg_tarn_session')['path'], lambda step: step <> '*'));
MACRO "current_schema"() AS current_schemas(false)[1];
MACRO pg_setting(wanted, missing_ok := false) AS list_filter(getvariable('pg_tarn_session')['settings'],
    lambda setting: lower(setting['name']) = lower(wanted))[1]['value'];
MACRO set_config(wanted, text, is_local) AS CASE WHEN lower(wanted) IN ('timezone', 'search_path', 'statement_timeout')
    THEN error('Change ' || wanted || ' with SET.') ELSE text END;
MACRO version() AS regexp_replace('PostgreSQL ' || pg_setting('server_version'), '\)$', ', read-only)');
MACRO pg_is_in_recovery() AS false;
MACRO pg_encoding_to_char(number) AS 'UTF8';
MACRO pg_client_encoding() AS 'UTF8';

VIEW pg_settings AS SELECT s['name'] AS name, s['value'] AS setting, NULL::VARCHAR AS unit,
    'Client Connection Defaults' AS category, '' AS short_desc, 'user' AS context, 'string' AS vartype,
    'session' AS source
FROM (SELECT unnest(getvariable('pg_tarn_session')['settings']) AS s);

VIEW pg_get_keywords AS SELECT keyword_name AS word, upper(keyword_category[1]) AS catcode,
    keyword_category AS catdesc
FROM duckdb_keywords();

VIEW pg_roles AS SELECT oid::BIGINT AS oid, rolname, false AS rolsuper, true AS rolinherit,
    false AS rolcreaterole, false AS rolcreatedb, true AS rolcanlogin, false AS rolreplication,
    -1 AS rolconnlimit, NULL::TIMESTAMPTZ AS rolvaliduntil, false AS rolbypassrls, NULL::VARCHAR[] AS rolconfig
FROM (VALUES (10, 'tarn'), (16383, "current_user"())) AS r(oid, rolname);

VIEW pg_user AS SELECT rolname AS usename, oid AS usesysid, false AS usecreatedb, false AS usesuper
FROM pg_roles;

VIEW pg_database AS SELECT 1::BIGINT AS oid, current_database() AS datname, 10::BIGINT AS datdba,
    6 AS encoding, 'c' AS datlocprovider, false AS datistemplate, true AS datallowconn, -1 AS datconnlimit,
    1663::BIGINT AS dattablespace, 'C' AS datcollate, 'C' AS datctype, NULL::VARCHAR AS daticulocale,
    NULL::VARCHAR[] AS datacl;

-- ---- Types ----

VIEW pg_type AS SELECT CASE WHEN many THEN array_oid ELSE oid END AS oid,
    CASE WHEN many THEN '_' ELSE '' END || name AS typname, 11::BIGINT AS typnamespace,
    10::BIGINT AS typowner, (CASE WHEN many THEN -1 ELSE size END)::SMALLINT AS typlen,
    typlen BETWEEN 1 AND 8 AS typbyval, 'b' AS typtype, CASE WHEN many THEN 'A' ELSE category END AS typcategory,
    false AS typispreferred, true AS typisdefined, ',' AS typdelim, 0::BIGINT AS typrelid,
    CASE WHEN many THEN t.oid ELSE 0 END AS typelem, CASE WHEN many THEN 0 ELSE array_oid END AS typarray,
    CASE WHEN many THEN 'array_in' ELSE name || 'in' END AS typinput,
    CASE WHEN many THEN 'array_out' ELSE name || 'out' END AS typoutput, 'i' AS typalign, 'p' AS typstorage,
    false AS typnotnull, 0::BIGINT AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0::BIGINT AS typcollation,
    NULL::VARCHAR AS typdefault, NULL::VARCHAR[] AS typacl
FROM pg_tarn_types t, (VALUES (false), (true)) AS v(many);

VARIABLE pg_tarn_type_names = (SELECT map(list(oid) || list(array_oid), list(sql_name) || list(sql_name || '[]'))
    FROM pg_tarn_types);
VARIABLE pg_tarn_type_oids = (SELECT map(list(name), list(oid))
    FROM (SELECT name, oid FROM pg_tarn_types UNION SELECT sql_name, oid FROM pg_tarn_types));

MACRO format_type(type_oid, modifier) AS regexp_replace(getvariable('pg_tarn_type_names')[type_oid::BIGINT], '^numeric',
    'numeric' || CASE WHEN modifier >= 4 THEN format('({},{})', (modifier - 4) >> 16, (modifier - 4) & 65535) ELSE '' END);
MACRO to_regtype(text) AS getvariable('pg_tarn_type_oids')[replace(lower(text), '"', '')];
MACRO as_regtype(text VARCHAR) AS to_regtype(text), (number BIGINT) AS format_type(number, -1);
MACRO as_regproc(text) AS text;

-- ---- Namespaces and tables ----

VARIABLE pg_tarn_reserved = (SELECT list(word) FROM pg_get_keywords WHERE catcode <> 'U');
MACRO quote_ident(text) AS CASE
    WHEN regexp_full_match(text, '[a-z_][a-z0-9_]*') AND NOT list_contains(getvariable('pg_tarn_reserved'), text) THEN text
    ELSE '"' || replace(text, '"', '""') || '"' END;

MACRO pg_tarn_namespace_oid(text) AS
    CASE text WHEN 'pg_catalog' THEN 11 ELSE (1 << 30) + (md5_number_lower(text) % (1 << 30))::BIGINT END;

VIEW pg_namespace AS SELECT pg_tarn_namespace_oid(nspname) AS oid, nspname, 10::BIGINT AS nspowner,
    NULL::VARCHAR[] AS nspacl
FROM (SELECT namespace FROM pg_tarn_relations UNION VALUES ('default'), ('pg_catalog'), ('information_schema')) AS n(nspname);

VIEW pg_class AS SELECT r.oid + is_index::INTEGER AS oid,
    "table" || CASE WHEN is_index THEN '_pkey' ELSE '' END AS relname,
    pg_tarn_namespace_oid(namespace) AS relnamespace, 0::BIGINT AS reltype, 0::BIGINT AS reloftype,
    10::BIGINT AS relowner, (CASE WHEN is_index THEN 403 ELSE 0 END)::BIGINT AS relam, 0::BIGINT AS relfilenode,
    0::BIGINT AS reltablespace, 0 AS relpages, -1::FLOAT AS reltuples, 0::BIGINT AS reltoastrelid,
    is_keyed AND NOT is_index AS relhasindex, false AS relisshared, 'p' AS relpersistence,
    CASE WHEN is_index THEN 'i' WHEN kind = 'view' THEN 'v' ELSE 'r' END AS relkind, 0::SMALLINT AS relchecks,
    false AS relhasrules, false AS relhastriggers, false AS relhassubclass, false AS relrowsecurity,
    false AS relforcerowsecurity, true AS relispopulated, 'd' AS relreplident, false AS relispartition,
    NULL::VARCHAR[] AS relacl, NULL::VARCHAR[] AS reloptions, NULL::VARCHAR AS relpartbound
FROM pg_tarn_relations r, (VALUES (false), (true)) AS v(is_index) WHERE is_keyed OR NOT is_index;

VIEW pg_tables AS SELECT namespace AS schemaname, "table" AS tablename, 'tarn' AS tableowner,
    NULL::VARCHAR AS tablespace, is_keyed AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
FROM pg_tarn_relations WHERE kind <> 'view';

VIEW pg_views AS SELECT namespace AS schemaname, "table" AS viewname, 'tarn' AS viewowner, NULL::VARCHAR AS definition
FROM pg_tarn_relations WHERE kind = 'view';

VARIABLE pg_tarn_hidden = (SELECT coalesce(list(oid), []) FROM pg_tarn_relations WHERE NOT is_visible);
VARIABLE pg_tarn_class_names = (SELECT coalesce(map(list(oid), list(CASE WHEN is_visible THEN ''
    ELSE quote_ident(namespace) || '.' END || quote_ident("table"))), MAP {}) FROM pg_tarn_relations);
VARIABLE pg_tarn_class_oids = (SELECT map(list(name), list(oid)) FROM (
    SELECT lower(namespace || '.' || "table"), oid FROM pg_tarn_relations
    UNION SELECT lower("table"), oid FROM pg_tarn_relations WHERE is_visible) AS c(name, oid));
VARIABLE pg_tarn_namespace_names = (SELECT map(list(oid), list(quote_ident(nspname))) FROM pg_namespace);

MACRO pg_table_is_visible(id) AS NOT list_contains(getvariable('pg_tarn_hidden'), id - id % 4);
MACRO to_regclass(text) AS coalesce(TRY_CAST(text AS BIGINT), getvariable('pg_tarn_class_oids')[replace(lower(text), '"', '')]);
MACRO as_regclass(text VARCHAR) AS to_regclass(text), (number BIGINT) AS getvariable('pg_tarn_class_names')[number];
MACRO as_regnamespace(text VARCHAR) AS pg_tarn_namespace_oid(replace(text, '"', '')),
    (number BIGINT) AS getvariable('pg_tarn_namespace_names')[number];

-- ---- Columns and keys ----

VIEW pg_attribute AS SELECT relation AS attrelid, name AS attname, type::UINTEGER AS atttypid, -1 AS attstattarget,
    typlen AS attlen, number AS attnum, (typcategory = 'A')::INTEGER AS attndims, modifier AS atttypmod,
    typbyval AS attbyval, typalign AS attalign, typstorage AS attstorage, '' AS attcompression,
    is_required AS attnotnull, false AS atthasdef, false AS atthasmissing, '' AS attidentity, '' AS attgenerated,
    false AS attisdropped, true AS attislocal, 0 AS attinhcount, 0::BIGINT AS attcollation,
    NULL::VARCHAR[] AS attacl, NULL::VARCHAR[] AS attoptions, NULL::VARCHAR[] AS attfdwoptions
FROM pg_tarn_columns JOIN pg_type t ON t.oid = type;

VIEW pg_tarn_keys AS SELECT r.oid, namespace, "table", list(number ORDER BY number) AS numbers,
    list(name ORDER BY number) AS names, array_to_string(list(quote_ident(name) ORDER BY number), ', ') AS text
FROM pg_tarn_columns JOIN pg_tarn_relations r ON r.oid = relation WHERE is_key AND is_keyed GROUP BY ALL;

VIEW pg_index AS SELECT oid + 1 AS indexrelid, oid AS indrelid, len(numbers)::SMALLINT AS indnatts,
    indnatts AS indnkeyatts, true AS indisunique, false AS indnullsnotdistinct, true AS indisprimary,
    false AS indisexclusion, true AS indimmediate, false AS indisclustered, true AS indisvalid,
    true AS indisready, true AS indislive, false AS indisreplident, numbers AS indkey,
    list_transform(numbers, lambda n: 0::BIGINT) AS indclass, indclass AS indcollation,
    indclass::SMALLINT[] AS indoption, NULL::VARCHAR AS indexprs, NULL::VARCHAR AS indpred
FROM pg_tarn_keys;

VIEW pg_constraint AS SELECT k.oid + 2 AS oid, "table" || '_pkey' AS conname,
    pg_tarn_namespace_oid(namespace) AS connamespace, 'p' AS contype, false AS condeferrable,
    false AS condeferred, true AS convalidated, k.oid AS conrelid, 0::BIGINT AS contypid, k.oid + 1 AS conindid,
    0::BIGINT AS conparentid, 0::BIGINT AS confrelid, ' ' AS confupdtype, ' ' AS confdeltype,
    ' ' AS confmatchtype, true AS conislocal, 0 AS coninhcount, true AS connoinherit, numbers AS conkey,
    NULL::SMALLINT[] AS confkey, NULL::VARCHAR AS conbin
FROM pg_tarn_keys k;

VARIABLE pg_tarn_key_parts = (SELECT map(list(oid), list({'table': quote_ident(namespace) || '.' || quote_ident("table"),
    'index': quote_ident("table" || '_pkey'), 'text': text, 'names': names})) FROM pg_tarn_keys);
MACRO pg_tarn_key(id) AS getvariable('pg_tarn_key_parts')[id - id % 4];
MACRO pg_get_constraintdef(id, pretty := false) AS 'PRIMARY KEY (' || pg_tarn_key(id)['text'] || ')';
MACRO pg_get_indexdef(id, number := 0, pretty := false) AS CASE WHEN number > 0 THEN pg_tarn_key(id)['names'][number]
    ELSE format('CREATE UNIQUE INDEX {} ON {} USING btree ({})', pg_tarn_key(id)['index'], pg_tarn_key(id)['table'],
    pg_tarn_key(id)['text']) END;
MACRO _pg_expandarray(items) AS unnest(list_transform(items, lambda item, place: {'x': item, 'n': place}));

VIEW pg_description AS SELECT relation AS objoid, 1259::BIGINT AS classoid, number::INTEGER AS objsubid, doc AS description
FROM pg_tarn_columns WHERE doc IS NOT NULL;
VARIABLE pg_tarn_docs = (SELECT map(list(objoid || '.' || objsubid), list(description)) FROM pg_description);
MACRO col_description(id, number) AS getvariable('pg_tarn_docs')[id || '.' || number];

VIEW pg_am AS SELECT 403::BIGINT AS oid, 'btree' AS amname, 'i' AS amtype;

-- ---- What tarn has none of ----

MACRO obj_description(id, catalog_name := '') AS NULL::VARCHAR;
MACRO shobj_description(id, catalog_name) AS NULL::VARCHAR;
MACRO pg_get_expr(expression, id, pretty := false) AS NULL::VARCHAR;
MACRO pg_get_viewdef(id, pretty := false) AS NULL::VARCHAR;
MACRO pg_get_partkeydef(id) AS NULL::VARCHAR;
MACRO pg_get_serial_sequence(table_name, column_name) AS NULL::VARCHAR;
MACRO pg_get_statisticsobjdef_columns(id) AS NULL::VARCHAR;
MACRO pg_get_function_result(id) AS NULL::VARCHAR;
MACRO pg_get_function_arguments(id) AS NULL::VARCHAR;
MACRO pg_relation_is_publishable(id) AS false;
MACRO pg_relation_size(id) AS NULL::BIGINT;
MACRO pg_database_size(id) AS NULL::BIGINT;
MACRO pg_table_size(id) AS NULL::BIGINT;
MACRO pg_total_relation_size(id) AS NULL::BIGINT;
MACRO pg_size_pretty(size) AS format_bytes(size);
MACRO pg_indexam_has_property(id, property) AS true;
MACRO array_upper(items, dimension) AS nullif(len(items), 0);
MACRO array_lower(items, dimension) AS CASE WHEN len(items) > 0 THEN 1 END;

TABLE pg_attrdef (oid BIGINT, adrelid BIGINT, adnum SMALLINT, adbin VARCHAR);
TABLE pg_auth_members (roleid BIGINT, member BIGINT, grantor BIGINT, admin_option BOOLEAN);
TABLE pg_collation (oid BIGINT, collname VARCHAR, collnamespace BIGINT, collowner BIGINT, collprovider VARCHAR,
    collencoding INTEGER);
TABLE pg_depend (classid BIGINT, objid BIGINT, objsubid INTEGER, refclassid BIGINT, refobjid BIGINT,
    refobjsubid INTEGER, deptype VARCHAR);
TABLE pg_enum (oid BIGINT, enumtypid BIGINT, enumsortorder FLOAT, enumlabel VARCHAR);
TABLE pg_extension (oid BIGINT, extname VARCHAR, extowner BIGINT, extnamespace BIGINT, extversion VARCHAR);
TABLE pg_foreign_table (ftrelid BIGINT, ftserver BIGINT, ftoptions VARCHAR[]);
TABLE pg_inherits (inhrelid BIGINT, inhparent BIGINT, inhseqno INTEGER, inhdetachpending BOOLEAN);
TABLE pg_matviews (schemaname VARCHAR, matviewname VARCHAR, matviewowner VARCHAR, ispopulated BOOLEAN, definition VARCHAR);
TABLE pg_opclass (oid BIGINT, opcmethod BIGINT, opcname VARCHAR, opcnamespace BIGINT, opcintype BIGINT, opcdefault BOOLEAN);
TABLE pg_partitioned_table (partrelid BIGINT, partstrat VARCHAR, partnatts SMALLINT, partattrs SMALLINT[]);
TABLE pg_policy (oid BIGINT, polname VARCHAR, polrelid BIGINT, polcmd VARCHAR, polpermissive BOOLEAN,
    polroles BIGINT[], polqual VARCHAR, polwithcheck VARCHAR);
TABLE pg_proc (oid BIGINT, proname VARCHAR, pronamespace BIGINT, proowner BIGINT, prolang BIGINT, prokind VARCHAR,
    proretset BOOLEAN, pronargs SMALLINT, prorettype BIGINT, proargtypes BIGINT[], proallargtypes BIGINT[],
    proargmodes VARCHAR[], proargnames VARCHAR[], prosrc VARCHAR, proacl VARCHAR[]);
TABLE pg_publication (oid BIGINT, pubname VARCHAR, puballtables BOOLEAN);
TABLE pg_publication_namespace (oid BIGINT, pnpubid BIGINT, pnnspid BIGINT);
TABLE pg_publication_rel (oid BIGINT, prpubid BIGINT, prrelid BIGINT, prqual VARCHAR, prattrs SMALLINT[]);
TABLE pg_range (rngtypid BIGINT, rngsubtype BIGINT, rngmultitypid BIGINT);
TABLE pg_rewrite (oid BIGINT, rulename VARCHAR, ev_class BIGINT, ev_type VARCHAR, ev_enabled VARCHAR);
TABLE pg_sequence (seqrelid BIGINT, seqtypid BIGINT, seqstart BIGINT, seqincrement BIGINT, seqmax BIGINT,
    seqmin BIGINT, seqcache BIGINT, seqcycle BOOLEAN);
TABLE pg_shdescription (objoid BIGINT, classoid BIGINT, description VARCHAR);
TABLE pg_stat_user_tables (relid BIGINT, schemaname VARCHAR, relname VARCHAR, n_live_tup BIGINT);
TABLE pg_statistic_ext (oid BIGINT, stxrelid BIGINT, stxname VARCHAR, stxnamespace BIGINT, stxstattarget INTEGER,
    stxkeys SMALLINT[], stxkind VARCHAR[]);
TABLE pg_tablespace (oid BIGINT, spcname VARCHAR, spcowner BIGINT, spcacl VARCHAR[], spcoptions VARCHAR[]);
TABLE pg_trigger (oid BIGINT, tgrelid BIGINT, tgname VARCHAR, tgfoid BIGINT, tgenabled VARCHAR, tgisinternal BOOLEAN);

-- ---- The standard's views ----

VIEW information_schema.schemata AS SELECT current_database() AS catalog_name, nspname AS schema_name,
    'tarn' AS schema_owner
FROM pg_namespace;

VIEW information_schema.tables AS SELECT current_database() AS table_catalog, namespace AS table_schema,
    "table" AS table_name, CASE kind WHEN 'view' THEN 'VIEW' ELSE 'BASE TABLE' END AS table_type,
    'NO' AS is_insertable_into, 'NO' AS is_typed
FROM pg_tarn_relations;

VIEW information_schema.views AS SELECT table_catalog, table_schema, table_name, NULL::VARCHAR AS view_definition,
    'NONE' AS check_option, 'NO' AS is_updatable, is_insertable_into
FROM information_schema.tables WHERE table_type = 'VIEW';

VIEW information_schema.columns AS SELECT current_database() AS table_catalog, namespace AS table_schema,
    "table" AS table_name, name AS column_name, number::INTEGER AS ordinal_position, NULL::VARCHAR AS column_default,
    CASE WHEN is_required THEN 'NO' ELSE 'YES' END AS is_nullable,
    CASE typcategory WHEN 'A' THEN 'ARRAY' ELSE format_type(type, -1) END AS data_type,
    NULL::INTEGER AS character_maximum_length, NULL::INTEGER AS character_octet_length,
    CASE typname WHEN 'numeric' THEN (modifier - 4) >> 16 WHEN 'int4' THEN 32 WHEN 'int8' THEN 64
        WHEN 'float4' THEN 24 WHEN 'float8' THEN 53 END AS numeric_precision,
    CASE WHEN typname = 'numeric' THEN 10 WHEN typcategory = 'N' THEN 2 END AS numeric_precision_radix,
    CASE WHEN typname = 'numeric' THEN (modifier - 4) & 65535 WHEN typname LIKE 'int_' THEN 0 END AS numeric_scale,
    CASE WHEN typname = 'date' THEN 0 WHEN typcategory = 'D' THEN 6 END AS datetime_precision,
    NULL::VARCHAR AS collation_name, NULL::VARCHAR AS domain_name, current_database() AS udt_catalog,
    'pg_catalog' AS udt_schema, typname AS udt_name, 'NO' AS is_identity, 'NEVER' AS is_generated,
    NULL::VARCHAR AS generation_expression, 'NO' AS is_updatable
FROM pg_tarn_columns JOIN pg_tarn_relations r ON r.oid = relation JOIN pg_type t ON t.oid = type;

VIEW information_schema.table_constraints AS SELECT current_database() AS constraint_catalog,
    namespace AS constraint_schema, "table" || '_pkey' AS constraint_name, current_database() AS table_catalog,
    namespace AS table_schema, "table" AS table_name, 'PRIMARY KEY' AS constraint_type, 'NO' AS is_deferrable,
    'NO' AS initially_deferred
FROM pg_tarn_keys;

VIEW information_schema.key_column_usage AS SELECT current_database() AS constraint_catalog,
    namespace AS constraint_schema, "table" || '_pkey' AS constraint_name, current_database() AS table_catalog,
    namespace AS table_schema, "table" AS table_name, unnest(names) AS column_name,
    generate_subscripts(names, 1)::INTEGER AS ordinal_position, NULL::INTEGER AS position_in_unique_constraint
FROM pg_tarn_keys;

VIEW information_schema.constraint_column_usage AS FROM information_schema.key_column_usage;

VIEW information_schema.character_sets AS SELECT 'UTF8' AS character_set_name;

TABLE pg_tarn_references (constraint_catalog VARCHAR, constraint_schema VARCHAR,
    constraint_name VARCHAR, unique_constraint_catalog VARCHAR, unique_constraint_schema VARCHAR,
    unique_constraint_name VARCHAR, match_option VARCHAR, update_rule VARCHAR, delete_rule VARCHAR);
VIEW information_schema.referential_constraints AS FROM pg_tarn_references;

TABLE pg_tarn_routines (specific_schema VARCHAR, specific_name VARCHAR, routine_catalog VARCHAR,
    routine_schema VARCHAR, routine_name VARCHAR, routine_type VARCHAR, data_type VARCHAR);
VIEW information_schema.routines AS FROM pg_tarn_routines;
