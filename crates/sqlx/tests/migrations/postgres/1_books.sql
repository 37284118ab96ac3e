CREATE TABLE books (
    id BIGINT PRIMARY KEY,
    title TEXT NOT NULL UNIQUE,
    pages BIGINT CHECK (pages > 0),
    in_print BOOLEAN NOT NULL DEFAULT TRUE
);
INSERT INTO books (id, title, pages) VALUES (1, 'Emma', 474), (2, 'Ulysses', 730), (3, 'Beowulf', NULL);

CREATE TABLE reviews (id BIGINT PRIMARY KEY, book_id BIGINT NOT NULL REFERENCES books DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE users (id BIGINT PRIMARY KEY, email TEXT, password TEXT, api_key TEXT, visits BIGINT CHECK (visits > 0));
CREATE TABLE sessions (id TEXT PRIMARY KEY, user_id BIGINT);

CREATE TYPE mood AS ENUM ('calm', 'tense');
CREATE DOMAIN percent AS INT4 CHECK (VALUE BETWEEN 0 AND 100);
CREATE TYPE chapter AS (heading TEXT, mood mood, words INT4);
CREATE TYPE login AS (account TEXT, password TEXT);
CREATE FUNCTION check_login(TEXT, TEXT) RETURNS BOOLEAN LANGUAGE SQL AS 'SELECT $1 <> $2';
CREATE TABLE attempts (tried login);
