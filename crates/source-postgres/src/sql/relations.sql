-- One JSON object for each relation that @filter@ takes. It locks none of them.
SELECT to_json(described) FROM (
    SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind,
           c.relpersistence = 'p' AS is_logged, c.relreplident AS identity,
           c.relispartition AS is_partition, h.inhparent::int8 AS parent,
           coalesce(h.xmin::text::int8, 0) AS attached_by,
           coalesce(h.cmin::text::int8, 0) AS attached_at, c.xmin::text::int8 AS altered_by,
           c.relfilenode::int8 AS file, c.reltoastrelid::int8 AS toast, c.relnatts AS last_column,
           coalesce(m.oid::int8, 0) AS place,
           coalesce(to_jsonb(m) ->> 'prqual', to_jsonb(m) ->> 'prattrs') IS NOT NULL AS is_narrowed,
           pg_get_userbyid(c.relowner) AS owner,
           coalesce(pg_has_role(c.relowner, 'USAGE'), false) AS is_owned,
           coalesce(has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
                    false) AS is_readable,
           row_security_active(c.oid) AS hides_rows,
           EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
                   AND deptype = 'e' OFFSET 0) AS is_of_extension,
           -- The planner runs the functions of indexes, statistics and partition keys, as us.
           NOT coalesce(pg_has_role(c.relowner, to_regrole(quote_ident(current_user))::oid, 'MEMBER'), true) AND EXISTS (
               SELECT FROM (SELECT 'pg_class'::regclass, c.oid
                            UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM pg_index
                                      WHERE indrelid = c.oid
                            UNION ALL SELECT 'pg_statistic_ext'::regclass, oid FROM pg_statistic_ext
                                      WHERE stxrelid = c.oid) part(class, id),
                           LATERAL (SELECT refclassid, refobjid FROM pg_depend
                                    WHERE classid = class AND objid = id OFFSET 0) used
               WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
                 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = used.refclassid
                                 AND objid = used.refobjid AND deptype = 'e' OFFSET 0)
               OFFSET 0) AS has_owners_code,
           coalesce(NOT i.indimmediate, false) AS key_is_deferrable,
           (SELECT xmin::text::int8 FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')
               AS key_made_by,
           coalesce(a.columns, '[]') AS columns, coalesce(a.stamp, 0) AS column_stamp,
           -- ATTACH and DETACH write each column's row anew, so one as old as `ctid`'s rules them out.
           EXISTS (
               SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
               WHERE attrelid = c.oid AND own.attnum > 0
                 AND system.attnum = -1 AND own.xmin = system.xmin AND own.cmin = system.cmin
               OFFSET 0) AS has_never_moved,
           coalesce(CASE WHEN a.has_user_types AND NOT c.relispartition THEN (
               WITH RECURSIVE used(id, is_nested) AS (
                   SELECT atttypid, false FROM pg_attribute
                   WHERE attrelid = c.oid AND attnum > 0 AND atttypid >= 16384
                   UNION
                   SELECT part.id, used.is_nested OR part.is_nested
                   FROM used, LATERAL (SELECT * FROM pg_type WHERE oid = used.id OFFSET 0) t, LATERAL (
                       SELECT t.typbasetype, false
                       UNION ALL SELECT t.typelem, false
                       UNION ALL SELECT atttypid, true FROM pg_attribute
                                 WHERE attrelid = t.typrelid AND attnum > 0
                       UNION ALL SELECT rngsubtype, true FROM pg_range
                                 WHERE t.oid IN (rngtypid, rngmultitypid)) part(id, is_nested)
                   WHERE part.id >= 16384)
               SELECT json_agg(types ORDER BY oid) FROM (
                   SELECT id::int8 AS oid, bool_or(is_nested) AS is_nested,
                          (SELECT string_agg(atttypid::text, ' ' ORDER BY attnum) FROM pg_attribute
                           WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = id)
                             AND attnum > 0) AS fields,
                          coalesce((SELECT json_object_agg(enumlabel, ARRAY[xmin::text::int8, oid::int8])
                                    FROM pg_enum WHERE enumtypid = id), '{}') AS labels
                   FROM used GROUP BY id) types) END, '[]') AS types
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_inherits h ON h.inhrelid = c.oid AND c.relispartition AND NOT h.inhdetachpending
    LEFT JOIN pg_index i ON i.indrelid = c.oid AND (i.indisvalid OR c.relkind = 'p')
         AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false
             ELSE i.indisprimary END
    LEFT JOIN pg_publication_rel m ON m.prrelid = c.oid
         AND m.prpubid = (SELECT oid FROM pg_publication WHERE pubname = '@name@'),
    LATERAL (
        SELECT json_agg(json_build_array(
                   attnum, attname, atttypid::int8, atttypmod,
                   coalesce(attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]), false),
                   attgenerated = '' OR attgenerated = 's'
                       AND current_setting('server_version_num')::int >= 180000,
                   attgenerated = 'v', attgenerated = 's', atthasmissing) ORDER BY attnum)
                   FILTER (WHERE NOT attisdropped) AS columns,
               sum(xmin::text::int8 + cmin::text::int8) AS stamp,
               bool_or(atttypid >= 16384) AS has_user_types
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) a
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't' AND c.oid >= 16384
      AND @is_theirs@ AND (@filter@)
) described
