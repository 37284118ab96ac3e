//! What a name says about its value under the default rules.

use std::sync::LazyLock;

use foldhash::HashMap;

/// What a name says about its value. Those before [`Class::Opaque`] need no look at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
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
    pub(crate) const ALL: [Self; 16] = [
        Self::Plain, Self::Reference, Self::Id, Self::Substance, Self::Detail, Self::Fixed, Self::Opaque, Self::Secret,
        Self::Session, Self::Card, Self::Authorization, Self::Cookies, Self::SetCookie, Self::Address, Self::Allowed,
        Self::Exempt,
    ];

    pub(crate) fn is_quiet(self) -> bool {
        self < Self::Opaque
    }
}

/// Secret wherever they stand in a name.
const SECRET_WORDS: &str = "password passwords passwd pwd passphrase passcode secret secrets token credential credentials \
    apikey jwt bearer otp totp csrf xsrf cvv cvv2 cvc cvc2 ssn iban last4 mnemonic sessid phpsessid";
/// Secret also at the end of a word, for names with no case or separator: `accesstoken`.
const SECRET_ENDINGS: [&str; 10] = [
    "password",
    "passwd",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "sessionid",
    "cardnumber",
];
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
const SUBSTANCE: &str = "number num no value code data string str raw hash hex base64 b64 sha bytes pem header digits";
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
/// After one of these, such a word is a noun: `get_store_api_key`.
const GETTING_VERBS: &str = "get fetch load read find lookup select query request create issue generate make mint new";

/// The lists of words and of two-word phrases.
#[derive(Clone, Copy)]
enum List {
    Secret,
    SecretPhrase,
    SecretHead,
    LookupKey,
    Substance,
    Detail,
    Fixed,
    Reference,
    Address,
    UsingVerb,
    GettingVerb,
}

/// The lists that a word is on.
#[derive(Clone, Copy, Default)]
struct Lists(u16);

impl Lists {
    fn of(word: &str) -> Self {
        static LISTS: LazyLock<HashMap<&str, Lists>> = LazyLock::new(|| {
            let lists = [
                (List::Secret, SECRET_WORDS),
                (List::SecretPhrase, SECRET_PHRASES),
                (List::SecretHead, SECRET_HEADS),
                (List::LookupKey, LOOKUP_KEYS),
                (List::Substance, SUBSTANCE),
                (List::Detail, DETAILS),
                (List::Fixed, FIXED),
                (List::Reference, REFERENCES),
                (List::Address, ADDRESSES),
                (List::UsingVerb, USING_VERBS),
                (List::GettingVerb, GETTING_VERBS),
            ];
            let mut by_word = HashMap::<_, Lists>::default();
            for (list, words) in lists {
                words.split(' ').for_each(|word| by_word.entry(word).or_default().0 |= 1 << list as u16);
            }
            by_word
        });
        LISTS.get(word).copied().unwrap_or_default()
    }

    fn has(self, list: List) -> bool {
        self.0 >> list as u16 & 1 == 1
    }
}

/// Whether a secret is one of the words that fields are named with, as the password `password` is.
pub(crate) fn is_vocabulary(text: &[u8]) -> bool {
    let mut known = SECRET_WORDS.split(' ').chain(["username", "signature", "authorization"]);
    known.any(|word| word.as_bytes().eq_ignore_ascii_case(text))
}

/// A name in any case style as lower-case words, each between underscores: `newAPIKey` is `_new_api_key_`.
pub(crate) fn words(name: &[u8]) -> String {
    let mut words = String::with_capacity(name.len() + 8);
    words.push('_');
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

/// A word with its lists. A number after it, as in `password2`, does not count.
fn look_up(word: &str) -> (&str, Lists) {
    let (lists, unnumbered) = (Lists::of(word), word.trim_end_matches(|char: char| char.is_ascii_digit()));
    if lists.0 != 0 || unnumbered.len() == word.len() { (word, lists) } else { (unnumbered, Lists::of(unnumbered)) }
}

/// The class of a name that is given as [`words`].
pub(crate) fn by_default(name: &str) -> Class {
    let words: Vec<_> = name.split('_').map(look_up).filter(|(word, _)| !word.is_empty()).collect();
    let Some((&(last, lists), before)) = words.split_last() else { return Class::Plain };
    let phrase = before.last().map(|(word, _)| Lists::of(&[word, last].join("_"))).unwrap_or_default();
    let is_secret = |(word, lists): &(&str, Lists)| {
        lists.has(List::Secret) || word.len() > 5 && SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    match last {
        _ if phrase.has(List::SecretPhrase) => return Class::Secret,
        _ if phrase.has(List::Address) || lists.has(List::Address) => return Class::Address,
        "id" if before.is_empty() => return Class::Id,
        _ if lists.has(List::Reference) => return Class::Reference,
        _ if lists.has(List::Fixed) => return Class::Fixed,
        _ if lists.has(List::Detail) => return Class::Detail,
        _ if words.iter().any(is_secret) => return Class::Secret,
        _ => {}
    }
    let Some(head) = words.iter().rposition(|(_, lists)| !lists.has(List::Substance)) else { return Class::Substance };
    match (words[..head].last(), words[head]) {
        (None, ("key" | "keys", _)) | (_, ("tokens" | "auth", _)) => Class::Opaque,
        (Some((_, lists)), ("key" | "keys", _)) if !lists.has(List::LookupKey) => Class::Secret,
        (_, ("session" | "sessions", _)) => Class::Session,
        (_, ("card" | "cards" | "creditcard" | "bank", _)) => Class::Card,
        (_, ("authorization", _)) => Class::Authorization,
        (Some(("set", _)), ("cookie" | "cookies", _)) => Class::SetCookie,
        (_, ("cookie" | "cookies", _)) => Class::Cookies,
        (_, (_, lists)) if lists.has(List::SecretHead) => Class::Secret,
        (_, (_, lists)) if lists.has(List::Reference) => Class::Reference,
        _ => Class::Plain,
    }
}

/// What the name of a command, as [`words`], says about its output. `find_user_by_token` and `verify_token` return no
/// token.
pub(crate) fn output_by_default(name: &str) -> Class {
    let clause = ["_by_", "_for_", "_with_", "_from_"].iter().filter_map(|word| name.find(word)).min();
    let subject = &name[..clause.unwrap_or(name.len())];
    // `pin_of_card` and `hash_of_password` have the secret on either side.
    let owned = subject.find("_of_").map(|at| subject_by_default(&subject[..at]));
    owned.filter(|class| !class.is_quiet()).unwrap_or_else(|| subject_by_default(subject))
}

fn subject_by_default(subject: &str) -> Class {
    let is_verb = |lists: &Lists| lists.has(List::UsingVerb) || lists.has(List::GettingVerb);
    match subject.split('_').map(Lists::of).find(is_verb) {
        Some(verb) if verb.has(List::UsingVerb) => Class::Plain,
        _ => by_default(subject),
    }
}
