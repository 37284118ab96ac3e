//! What a name says about its value.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::RandomState;

/// What a name says about its value. Those before [`Class::Opaque`] need no look at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Plain,
    /// Refers to something else: `user_id`, `sku`.
    Reference,
    /// Just `id`, which is secret inside a session.
    Id,
    /// The substance of whatever holds it: `number`, `value`.
    Substance,
    /// A fact about a secret that is not itself one: `token_count`.
    Detail,
    /// A time or a tag, which stays even inside a marked value: `expires_at`, `type`.
    Fixed,
    /// Secret if the value looks random: `key`.
    Opaque,
    Secret,
    Session,
    Card,
    Authorization,
    Cookies,
    SetCookie,
    Address,
    /// On the user's allow-list.
    Allowed,
    /// Exempted by the user.
    Exempt,
}

impl Class {
    #[rustfmt::skip]
    const ALL: [Self; 16] = [
        Self::Plain, Self::Reference, Self::Id, Self::Substance, Self::Detail, Self::Fixed, Self::Opaque, Self::Secret,
        Self::Session, Self::Card, Self::Authorization, Self::Cookies, Self::SetCookie, Self::Address, Self::Allowed,
        Self::Exempt,
    ];

    pub(super) fn is_quiet(self) -> bool {
        self < Self::Opaque
    }
}

/// Secret wherever they stand in a name.
const SECRET_WORDS: &str = "password passwords passwd pwd passphrase passcode secret secrets token credential credentials \
    apikey jwt bearer otp totp csrf xsrf cvv cvv2 cvc cvc2 ssn iban last4 mnemonic sessid phpsessid";
/// Secret also at the end of a word, for names with no case or separator: `accesstoken`.
const SECRET_ENDINGS: &str = "password passwd secret token apikey accesskey secretkey privatekey sessionid cardnumber";
const SECRET_PHRASES: &str = "pass_word session_id session_ids card_number card_numbers card_no card_num cc_number \
    account_number account_no routing_number sort_code bank_account security_code verification_code auth_code \
    authorization_code access_code reset_code recovery_code recovery_codes backup_code backup_codes mfa_code \
    code_verifier security_answer seed_phrase social_security national_id tax_id taxpayer_id government_id \
    passport_number passport_no national_insurance insurance_number license_number licence_number drivers_license \
    driver_license driving_licence last_four";
/// Secret only as the thing that a name is about: `user_pin`, but not `pin_color`.
const SECRET_HEADS: &str = "pass pw pin pan sid signature signatures sig hmac passport tin nino";
/// These make a key a way to look something up.
const LOOKUP_KEYS: &str = "sort sorting partition primary foreign cache idempotency object public publishable row range \
    hash shard routing group lookup index unique composite translation message i18n storage s3 file bucket dedup \
    dedupe lock map issue project config setting flag feature websocket evaluated start";
const SUBSTANCE: &str = "number num no value code data string str raw hash hex base64 b64 bytes pem header digits";
const DETAILS: &str = "count length len size limit name names url uri endpoint path file scope scopes status state error \
    errors policy strength version provider issuer algorithm alg method format mode required enabled usage role roles \
    brand user username";
const FIXED: &str = "at time timestamp date expires expiry expiration exp iat nbf ttl in age epoch secs seconds nanos ms \
    created updated type kind constraint";
const REFERENCES: &str = "id ids uuid ref reference sku order invoice tracking barcode imei";
const ADDRESSES: &str = "peer peer_addr forwarded forwarded_for real_ip client_ip connecting_ip remote_addr remote_ip";
/// A command that starts so uses a secret, and returns something else.
const USING_VERBS: &str = "verify check validate decode parse authenticate authorize introspect inspect revoke delete \
    remove clear expire invalidate consume redeem count charge refund debit save store insert update set put touch \
    send is has";

fn among(list: &str, word: &str) -> bool {
    let is_gap = |byte: Option<&u8>| byte.is_none_or(|&byte| byte == b' ');
    let list = list.as_bytes();
    let is_whole = |at: usize| is_gap(list[..at].last()) && is_gap(list.get(at + word.len()));
    !word.is_empty() && memchr::memmem::find_iter(list, word).any(is_whole)
}

/// Whether a secret is one of the words that fields are named with, as the password `password` is.
pub(super) fn is_vocabulary(text: &[u8]) -> bool {
    let mut known = SECRET_WORDS.split(' ').chain(["username", "signature", "authorization"]);
    known.any(|word| word.as_bytes().eq_ignore_ascii_case(text))
}

/// A name in any case style as lower-case words, each between underscores: `newAPIKey` is `_new_api_key_`.
pub(super) fn words(name: &[u8]) -> String {
    let mut words = String::from("_");
    for (at, &byte) in name.iter().enumerate() {
        let in_word = byte.is_ascii_alphanumeric() || !byte.is_ascii();
        let hump = at > 0
            && byte.is_ascii_uppercase()
            && (!name[at - 1].is_ascii_uppercase() || name.get(at + 1).is_some_and(u8::is_ascii_lowercase));
        if (hump || !in_word) && !words.ends_with('_') {
            words.push('_');
        }
        if in_word {
            words.push(char::from(byte.to_ascii_lowercase()));
        }
    }
    if !words.ends_with('_') {
        words.push('_');
    }
    words
}

fn by_default(name: &str) -> Class {
    let unnumbered =
        |word| if among(SECRET_WORDS, word) { word } else { str::trim_end_matches(word, char::is_numeric) };
    let words: Vec<&str> = name.split('_').map(unnumbered).filter(|word| !word.is_empty()).collect();
    let Some((&last, before)) = words.split_last() else { return Class::Plain };
    let joined = format!("_{}", words.join("_"));
    let ends_with = |list: &str| {
        list.split(' ').any(|phrase| joined.strip_suffix(phrase).is_some_and(|start| start.ends_with('_')))
    };
    let is_secret = |word: &&str| among(SECRET_WORDS, word) || SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end));
    if ends_with(SECRET_PHRASES) {
        return Class::Secret;
    }
    if ends_with(ADDRESSES) {
        return Class::Address;
    }
    match last {
        "id" if before.is_empty() => return Class::Id,
        _ if among(REFERENCES, last) => return Class::Reference,
        _ if among(FIXED, last) => return Class::Fixed,
        _ if among(DETAILS, last) => return Class::Detail,
        _ if words.iter().any(is_secret) => return Class::Secret,
        _ => {}
    }
    let is_substance = |word: &str| among(SUBSTANCE, word) || among("b sha", word);
    let Some(head) = words.iter().rposition(|word| !is_substance(word)) else { return Class::Substance };
    let qualifier = head.checked_sub(1).map(|at| words[at]);
    match words[head] {
        "key" | "keys" => match qualifier {
            Some(word) if among(LOOKUP_KEYS, word) => Class::Plain,
            Some(_) => Class::Secret,
            None => Class::Opaque,
        },
        "tokens" | "auth" => Class::Opaque,
        "session" | "sessions" => Class::Session,
        "card" | "cards" | "creditcard" | "bank" => Class::Card,
        "authorization" => Class::Authorization,
        "cookie" | "cookies" if qualifier == Some("set") => Class::SetCookie,
        "cookie" | "cookies" => Class::Cookies,
        word if among(SECRET_HEADS, word) => Class::Secret,
        word if among(REFERENCES, word) => Class::Reference,
        _ => Class::Plain,
    }
}

/// The default names and the user's, as [`words`], with a memory of recent decisions.
#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    pub(super) secret: Vec<String>,
    pub(super) exempt: Vec<String>,
    pub(super) allowed: Option<Vec<String>>,
    memo: Memo,
}

impl Names {
    pub(super) fn class(&self, name: &[u8]) -> Class {
        self.memo.get(self.memo.hasher.hash_one(name), || self.decide(name))
    }

    /// The class of a name of under 16 bytes, given also as a number, which is quicker to hash.
    #[inline]
    pub(super) fn class_of_packed<'a>(&self, packed: u128, name: impl FnOnce() -> &'a [u8]) -> Class {
        self.memo.get(self.memo.hasher.hash_one(packed), || self.decide(name()))
    }

    /// What the name of a command says about its output. `find_user_by_token` and `verify_token` return no token.
    pub(super) fn class_of_output(&self, command: &str) -> Class {
        self.memo.get(self.memo.hasher.hash_one((command, "output")), || {
            let name = words(command.as_bytes());
            let clause = ["_by_", "_for_", "_with_", "_from_"].iter().filter_map(|word| name.find(word)).min();
            let subject = &name[..clause.map_or(name.len(), |at| at + 1)];
            let uses = subject.split('_').any(|word| among(USING_VERBS, word));
            let by_default = if uses { Class::Plain } else { by_default(subject) };
            self.by_user(&name, by_default)
        })
    }

    fn decide(&self, name: &[u8]) -> Class {
        // Bytes are stored under this key, and only a look inside them can tell.
        if name == b"$base64" {
            return Class::Opaque;
        }
        let name = words(name);
        self.by_user(&name, by_default(&name))
    }

    fn by_user(&self, name: &str, by_default: Class) -> Class {
        if self.exempt.iter().any(|exempt| exempt == name) {
            Class::Exempt
        } else if self.secret.iter().any(|secret| name.contains(secret)) {
            Class::Secret
        } else if by_default.is_quiet() && self.allowed.iter().flatten().any(|allowed| allowed == name) {
            Class::Allowed
        } else {
            by_default
        }
    }
}

/// A fixed-size table of decisions. A slot holds the hash of a name, with its class in the low four bits.
struct Memo {
    hasher: RandomState,
    slots: Box<[[AtomicU64; 2]; 1024]>,
}

impl Memo {
    #[inline]
    fn get(&self, hash: u64, decide: impl FnOnce() -> Class) -> Class {
        let pair = &self.slots[(hash >> 54) as usize];
        let known = pair.iter().map(|slot| slot.load(Ordering::Relaxed)).find(|slot| slot ^ hash < 16);
        known.map_or_else(|| Self::learn(pair, hash, decide), |slot| Class::ALL[(slot & 15) as usize])
    }

    #[cold]
    fn learn(pair: &[AtomicU64; 2], hash: u64, decide: impl FnOnce() -> Class) -> Class {
        let class = decide();
        pair[1].store(pair[0].swap(hash & !15 | class as u64, Ordering::Relaxed), Ordering::Relaxed);
        class
    }
}

impl Default for Memo {
    fn default() -> Self {
        Self { hasher: RandomState::default(), slots: Box::new([const { [const { AtomicU64::new(0) }; 2] }; 1024]) }
    }
}

/// A copy starts empty, because it is made in order to change the names.
impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}
