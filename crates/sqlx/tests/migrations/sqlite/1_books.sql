CREATE TABLE books (
    id INTEGER PRIMARY KEY,
    title TEXT NOT NULL UNIQUE,
    pages INTEGER CHECK (pages > 0),
    in_print BOOLEAN NOT NULL DEFAULT TRUE
);
INSERT INTO books (id, title, pages) VALUES (1, 'Emma', 474), (2, 'Ulysses', 730), (3, 'Beowulf', NULL);

CREATE TABLE reviews (id BIGINT PRIMARY KEY, book_id BIGINT NOT NULL REFERENCES books DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE users (id BIGINT PRIMARY KEY, email TEXT, password TEXT, api_key TEXT, visits BIGINT CHECK (visits > 0));
CREATE TABLE sessions (id TEXT PRIMARY KEY, user_id BIGINT);
