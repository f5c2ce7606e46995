-- Arguments: the model's label, expressions for the project, the name and the sample of the row `whole`, then the columns whose values stay out of the trail.
CREATE OR REPLACE FUNCTION audit_record() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    actor text[] := regexp_match(left(current_query(), 40), '^/\*(\w+) (\d*)\*/');
    pairs text := CASE TG_OP
        WHEN 'INSERT' THEN 'SELECT NULL::jsonb, to_jsonb(n), ''{}''::text[] FROM new_rows n'
        WHEN 'DELETE' THEN 'SELECT to_jsonb(o), NULL::jsonb, ''{}''::text[] FROM old_rows o'
        ELSE 'SELECT old, new, ARRAY(SELECT key FROM jsonb_each(new) WHERE value <> old -> key)
              FROM (SELECT to_jsonb(o), to_jsonb(n) FROM old_rows o JOIN new_rows n USING (id) OFFSET 0) p (old, new)
              WHERE old <> new'
    END;
BEGIN
    -- Tells `settled_position` that entries after this one may yet be committed. Shared, so nobody waits for it.
    IF current_setting('audit.is_writing', true) IS DISTINCT FROM 'yes' THEN
        PERFORM pg_advisory_xact_lock_shared(coalesce(max(id), 0)) FROM audit_entry;
        PERFORM set_config('audit.is_writing', 'yes', true);
    END IF;
    EXECUTE format($insert$
        WITH pairs (old, new, changed) AS MATERIALIZED (%s)
        INSERT INTO audit_entry (via, user_id, action, model, project_id, subject, rows, fields, before, after, patient_id, sample_id)
        SELECT $1, $2, $3, $4,
            %s,
            coalesce(%s, ''),
            ARRAY[(whole ->> 'id')::bigint], changed, old - omitted, new - omitted,
            (whole ->> CASE $4 WHEN 'cohorts.patient' THEN 'id' ELSE 'patient_id' END)::bigint,
            %s
        FROM pairs, LATERAL (
            SELECT CASE WHEN $3 = 'delete' THEN old ELSE new END AS whole,
                CASE WHEN $3 = 'update'
                    THEN $5 || ARRAY(SELECT key FROM jsonb_object_keys(new) key WHERE key <> ALL (changed))
                    ELSE $5
                END AS omitted
            OFFSET 0
        ) parts
    $insert$, pairs, TG_ARGV[1], TG_ARGV[2], TG_ARGV[3])
    USING coalesce(actor[1], 'database'), nullif(actor[2], '')::bigint, lower(TG_OP), TG_ARGV[0], TG_ARGV[4:];
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION audit_guard() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN
        IF NEW.before IS NULL AND NEW.after IS NULL
            AND to_jsonb(NEW) - '{before,after}'::text[] = to_jsonb(OLD) - '{before,after}'::text[] THEN
            RETURN NULL;
        END IF;
    ELSIF TG_OP = 'TRUNCATE' AND NOT EXISTS (SELECT FROM projects_user) THEN
        RETURN NULL;  -- the whole installation is being emptied
    END IF;
    RAISE 'The audit trail is append-only.';
END $$;

CREATE OR REPLACE TRIGGER guard_rows AFTER UPDATE OR DELETE ON audit_entry FOR EACH ROW EXECUTE FUNCTION audit_guard();
CREATE OR REPLACE TRIGGER guard_table AFTER TRUNCATE ON audit_entry EXECUTE FUNCTION audit_guard();
