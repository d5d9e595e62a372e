-- The tokens that a subscription has paid for, and those that the provider did not report.
ALTER TABLE calls ADD COLUMN subscription INTEGER NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0;
ALTER TABLE totals ADD COLUMN subscription INTEGER NOT NULL DEFAULT 0;
ALTER TABLE totals ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0;

DROP TRIGGER add_to_totals;
CREATE TRIGGER add_to_totals AFTER INSERT ON calls BEGIN
    INSERT INTO totals VALUES (
        new.at - new.at % 3600000, new.session, new.model, new.owner, new.repo,
        1, new.input, new.output, new.cache_read, new.cache_write, new.tokens, new.unpriced, new.cost,
        new.subscription, new.estimated
    ) ON CONFLICT DO UPDATE SET
        calls = calls + 1, input = input + new.input, output = output + new.output,
        cache_read = cache_read + new.cache_read, cache_write = cache_write + new.cache_write,
        tokens = tokens + new.tokens, unpriced = unpriced + new.unpriced, cost = cost + new.cost,
        subscription = subscription + new.subscription, estimated = estimated + new.estimated;
END;
