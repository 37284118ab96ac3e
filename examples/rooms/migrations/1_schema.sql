CREATE TABLE rooms (
    id INTEGER PRIMARY KEY,
    label TEXT NOT NULL UNIQUE,
    seats INTEGER NOT NULL,
    cents_per_hour INTEGER NOT NULL,
    is_open BOOLEAN NOT NULL DEFAULT TRUE
);

CREATE TABLE members (
    id INTEGER PRIMARY KEY,
    email TEXT NOT NULL UNIQUE,
    credit_cents INTEGER NOT NULL DEFAULT 0 CHECK (credit_cents >= 0)
);

-- Times are seconds of Unix time.
CREATE TABLE bookings (
    id INTEGER PRIMARY KEY,
    room_id INTEGER NOT NULL REFERENCES rooms ON DELETE CASCADE,
    member_id INTEGER NOT NULL REFERENCES members,
    starts_at INTEGER NOT NULL,
    ends_at INTEGER NOT NULL,
    price_cents INTEGER NOT NULL
);
CREATE INDEX bookings_by_room ON bookings (room_id, starts_at);
