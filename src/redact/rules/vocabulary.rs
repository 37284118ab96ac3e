//! Every word that the default rules know, as data. [`grammar`](super::grammar) says how the words of a name combine.
//!
//! An entry is one word, or two joined by `_`.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::class::Class;

/// The class of a name that ends in one of these.
#[rustfmt::skip]
const ENDINGS: &[(Class, &str)] = &[
    (Class::Password, "password passwords passwd pwd passphrase passcode pass pw psw pass_word passwort \
        de_passe contrasena senha wachtwoord"),
    (Class::Secret, "pin pan card_number card_numbers card_no card_num cc_number cc_num security_code \
        verification_code validation_code auth_code authorization_code access_code reset_code recovery_code \
        recovery_codes backup_code backup_codes mfa_code sms_code device_code code_verifier security_answer \
        seed_phrase last_four cc_csc card_csc card_code saml_response gan oob_code login_code \
        activation_code challenge_answer auth_payload psk cek dek kek"),
    (Class::Signature, "signature signatures sig hmac"),
    (Class::Session, "session sessions session_id session_ids sessionid"),
    (Class::Opaque, "sid tokens auth authentication basic websocket_protocol"),
    (Class::Card, "card cards creditcard"),
    (Class::Authorization, "authorization"),
    (Class::Cookies, "cookie cookies"),
    (Class::SetCookie, "set_cookie set_cookies"),
    (Class::Webhook, "webhook webhooks hook"),

    (Class::Ip, "ip ips ipv4 ipv6 ipaddress ip_address ip_addresses ip_addr clientip peer peer_addr peer_address \
        forwarded forwarded_for remote_addr remote_address client_addr external_address viewer_address \
        proxied_for"),
    (Class::PersonName, "firstname lastname surname forename fullname givenname familyname middlename realname fname \
        lname cardholdername on_card on_account on_check cardname cc_name additional_name address_name \
        your_name vorname nachname prenom de_famille apellido apellidos sobrenome cognome voornaam achternaam"),
    (Class::Phone, "phone phones telephone tel mobile cell cellphone fax msisdn phonenumber phone_numbers whatsapp \
        mobilephone homephone workphone phone_home phone_work tel_national tel_local wa_id telefon \
        telefono telefone telefoon"),
    (Class::Address, "address addresses addr line1 line2 line3"),
    (Class::Street, "street streets streetaddress street_address street_name street_line street_secondary \
        address_line address_lines addressline address1 address2 address3 addr1 addr2 house_number house_no \
        house_name building_number apartment apt po_box strt_nm adr_line strasse"),
    (Class::Birth, "birth birthdate birthday dateofbirth dob born birth_date birth_day birth_time born_on born_at \
        dob_day bday birth_3i dob_3i birthday_3i birthdate_3i geburtsdatum naissance nacimiento nascimento \
        geboortedatum"),
    (Class::BirthMonth, "birth_month dob_month birth_2i dob_2i birthday_2i birthdate_2i"),
    (Class::BirthYear, "birth_year dob_year birth_1i dob_1i birthday_1i birthdate_1i"),
    (Class::Bank, "bank bank_account bank_accounts ach eft bacs sepa acats routing aba bsb clabe transit_number"),
    (Class::Identifier, "ssn iban tin itin ein nino cpf curp nric aadhaar bsn pesel passport taxpayer \
        social_security social_insurance national_id national_insurance insurance_number tax_id tax_ids tax_number \
        taxpayer_id government_id personal_id id_number id_numbers identification_number identity_number \
        document_number document_numbers identity_document identity_documents identification_data \
        tax_information tax_info ssn_last nhs_number medicare_number license_number licence_number drivers_license \
        driver_license driving_licence sin dni nie nif personnummer codice_fiscale steuer_id \
        account_number account_identifier account_no account_num acct_no acct_num routing_number sort_code"),

    (Class::Person, "customer customers user users person people patient patients owner owners member members \
        employee employees contact contacts recipient recipients sender buyer payer payee holder holders cardholder \
        guest guests passenger passengers traveler traveller student students applicant individual beneficiary counterparty \
        borrower attendee attendees subscriber subscribers assignee caller profile bill_to ship_to dbtr cdtr \
        actor author authors committer pusher creator reviewer reviewers approver requester reporter organizer \
        participant participants signatory sold_to assigned_to sent_by written_by made_by paid_by sold_by taken_by"),
    (Class::Party, "to from cc bcc attn recipient_id manager driver receiver consumer candidate spouse guardian"),
    (Class::Thing, "product products repository repositories repo project projects shop shops store stores company \
        companies business merchant merchants organization organizations organisation org team teams institution \
        app apps application location locations venue warehouse hotel restaurant brand employer employers vendor vendors \
        supplier suppliers"),
    (Class::Email, "email emails email_address email_addresses"),
    (Class::NamePart, "first last middle given family maiden full legal real formatted"),
    (Class::Line, "line lines unit suite building"),
    (Class::Coordinate, "latitude longitude lat lon lng"),
    (Class::Day, "day"),
    (Class::Month, "month"),
    (Class::Year, "year"),
    (Class::Account, "account acct"),
    (Class::Wrapper, "items rows results records attributes node nodes edges"),

    (Class::Tag, "type kind system constraint field label param parameter"),
    (Class::State, "status state role roles mode method format scope scopes provider algorithm alg currency action \
        event level category plan policy subtype cvc_check cvv_check cvc_result cvv_result"),
    (Class::Time, "at time timestamp date expires expires_in expiry expiration exp iat nbf ttl age epoch secs seconds \
        nanos ms created updated"),
    (Class::Reference, "id ids uuid ref reference sku order invoice tracking barcode imei cursor kid"),
    (Class::Detail, "count length len size limit url uri endpoint path file error errors strength version issuer \
        required enabled usage use username amount price total balance cost fee symbol arn href scheme template audience \
        methods attempts complexity requirement requirements description title minutes hours days lifetime window \
        duration timeout"),
];

/// The words that matter elsewhere than at the end of a name.
#[derive(Clone, Copy)]
pub(crate) enum List {
    /// Secret wherever it stands in a name.
    Secret,
    /// Before `key`: a credential.
    SecretKey,
    /// Before `key`: a way to look something up.
    Lookup,
    /// Before `key` or `token`: a position in a list.
    Position,
    /// Before `name` or `key`: it names the value beside it.
    Labelled,
    /// Before `address` or `ip`: a machine's, not a person's.
    Machine,
    /// Those of them after which an `address` may well be a street's.
    Place,
    /// Before `name`: a person's.
    Relation,
    /// Before `name`: perhaps a person's.
    Shown,
    /// The first word of a yes-or-no setting: `has_password`.
    Flag,
    /// At the end of a name it changes nothing: `key_hex`, `phone_number`.
    Substance,
    /// Those of them that are a [`Class::Number`] alone.
    Number,
    /// Those of them that are a [`Class::Value`] alone.
    Value,
    /// A command that starts so uses a secret, and returns something else.
    UsingVerb,
    /// After one of these, such a word is a noun: `get_store_api_key`.
    GettingVerb,
    /// In a route or a command it says that a token or a UUID is a credential.
    Login,
    /// At the end of a route it says that the body is a person's.
    SignUp,
    /// In the name of a cookie it says that the value is a credential.
    SessionCookie,
    /// Such a value is a setting or a verdict, whatever its name.
    Setting,
    /// It makes some text a complaint about a field, and not the field's value: `is required`.
    Complaint,
    /// Before `_` and random characters it marks a credential, and not an id's type.
    KeyPrefix,
    /// A number under it counts something, and equals a short secret only by chance.
    Amount,
    /// A number under it may be the length of a body.
    Size,
    /// Beside some SQL it holds the values for its placeholders.
    Parameters,
    /// Beside a form's `field` it holds what was filled in.
    Answer,
}

#[rustfmt::skip]
const LISTS: &[(List, &str)] = &[
    (List::Secret, "password passwords passwd pwd passphrase passcode secret secrets token credential credentials \
        apikey jwt bearer otp totp csrf xsrf cvv cvv2 cvc cvc2 last4 mnemonic sessid"),
    (List::SecretKey, "api private access signing encryption decryption master license licence auth account app \
        application session shared subscription consumer client webhook hmac ssh deploy recovery admin service root \
        crypto aes rsa write stream server security activation"),
    (List::Lookup, "sort sorting partition primary foreign cache object public publishable row range hash \
        shard routing route topology group lookup index unique composite translation message i18n storage s3 file \
        bucket dedup dedupe lock map issue project flag feature websocket evaluated"),
    (List::Position, "page paging pagination next prev previous start continuation cursor sync skip delta resume \
        idempotency version"),
    (List::Labelled, "parameter param header field attribute setting config option variable property env"),
    (List::Machine, "mac wallet contract server bind listen host local pod cluster node public private destination \
        target gateway memory token network service web"),
    (List::Place, "destination target service private local"),
    (List::Relation, "billing mother mothers father fathers spouse guardian kin doctor physician candidate signer"),
    (List::Shown, "display preferred"),
    (List::Flag, "has is use show require requires enable allow"),
    (List::Substance, "code string str raw hash hex base64 b64 sha bytes pem header text normalized masked e164 kana \
        kanji details info confirmation list"),
    (List::Number, "number num no digits"),
    (List::Value, "value values val data content"),
    (List::UsingVerb, "verify check validate decode parse authenticate authorize introspect inspect revoke delete \
        remove clear expire invalidate consume redeem count charge refund debit save store insert update set put \
        touch send is has"),
    (List::GettingVerb, "get fetch load read find lookup select query request create issue generate make mint new"),
    (List::Login, "login logout signin auth oauth authenticate session sessions token tokens secret secrets password \
        reset verify verification confirm activate activation invite invites invitation invitations unsubscribe \
        magic refresh 2fa mfa otp totp"),
    (List::SignUp, "signup register registration me"),
    (List::SessionCookie, "id sess session sid auth login remember identity ticket"),
    (List::Setting, "true false null none yes no on off deleted undefined unknown required preferred \
        optional match no_match partial_match no_data enabled disabled allow deny verified include omit"),
    (List::Complaint, "is must required invalid cannot can should too not missing"),
    (List::KeyPrefix, "sk rk key api pat secret sess session token auth access refresh live prod test"),
    (List::Amount, "id amount total subtotal price cost fee tax balance cents quantity qty count size limit status"),
    (List::Size, "size length len bytes"),
    (List::Parameters, "params parameters args arguments binds bindings values"),
    (List::Answer, "text number date value answer"),
];

/// Words that are looked for in values and in prose, where the others are looked for in the names of fields.
#[derive(Clone, Copy)]
pub(crate) struct Words(&'static str);

#[rustfmt::skip]
impl Words {
    /// They make capitalised words a place, a group or a state.
    pub(crate) const NO_PERSON: Self = Self("new san los las saint united north south east west hong city airport \
        station street team in to on not review pending approved paid manager system");
    /// A name that has only these is a placeholder, and nobody's.
    pub(crate) const PLACEHOLDERS: Self = Self("test user admin guest demo sample customer anonymous name");
    /// On a route about a password, the fields with these names hold one.
    pub(crate) const PASSWORD_FIELDS: Self = Self("old new current confirm confirmation repeat");
    /// They end the name of a company.
    pub(crate) const COMPANY: Self = Self("inc ltd limited llc llp plc gmbh bv corp corporation company partnership");
    /// As a label they go by the word before them: `Last name`, `IP address`.
    pub(crate) const NEEDS_ANOTHER: Self = Self("name address number no code");
    /// Before `by` they name no person, as `signed` and most words like it do.
    pub(crate) const BY_A_THING: Self = Self("sorted grouped filtered powered caused blocked replaced superseded");
    /// They label the lines beside a product's name.
    pub(crate) const OF_GOODS: Self = Self("price sku quantity version");
    /// In a URL's path, the hash after one of them names some content, and opens nothing.
    pub(crate) const BEFORE_HASH: Self = Self("commit commits tree trees blob blobs statuses");
    /// People's names that are also common words.
    pub(crate) const WORD_NAMES: Self = Self("mark may will page test bill grant rose summer hope faith grace joy guy \
        max art pat sue rob ray dawn sky young king long white black brown green gray hill wood day price cook rich \
        frank chase drew lane miles user admin guest demo new");
    /// Names that are a month or a page when a number stands beside them.
    pub(crate) const NUMBERED: Self = Self("april may june august page");
    /// They follow a verb at the start of a sentence, and hardly ever a name.
    pub(crate) const AFTER_VERB: Self = Self("as all you your be of the this it i we us me a an");
    /// What stands before the `@` of an address that a page gives as an example.
    pub(crate) const NOBODY: Self = Self("you your name yourname your.name email example someone me john.doe jane.doe \
        info support hello noreply no-reply");

    pub(crate) fn has(self, word: &[u8]) -> bool {
        self.all().any(|listed| listed.eq_ignore_ascii_case(word))
    }

    pub(crate) fn all(self) -> impl Iterator<Item = &'static [u8]> {
        self.0.as_bytes().split(|&byte| byte == b' ')
    }
}

/// What a word ends in if it is a secret's name with no case or separator: `accesstoken`.
#[rustfmt::skip]
pub(super) const SECRET_SUFFIXES: &[&str] = &[
    "password", "passwd", "secret", "token", "apikey", "accesskey", "secretkey", "privatekey", "accountkey",
    "sessionid", "sessid", "cardnumber",
];

/// Names that count only as a whole, and only in this spelling.
pub(super) const EXACT: &[(Class, &str)] = &[
    // HL7's labels for the American, Dutch and British personal numbers, after `urn:oid:`.
    (Class::Identifier, "2.16.840.1.113883.4.1 2.16.840.1.113883.2.4.6.3 2.16.840.1.113883.2.1.4.1"),
    // DynamoDB wraps each value in its type, and an audit log has two values.
    (Class::Value, "S N SS NS M old new answer"),
    (Class::Path, "path question"),
    (Class::Street, "houseNumberOrName house_number_or_name"),
    // WhatsApp's, as Twilio passes it on.
    (Class::PersonName, "ProfileName"),
    // ISO 20022.
    (Class::Name, "Nm"),
    (Class::Secret, "one-time-code one_time_code oneTimeCode"),
];

/// What the vocabulary knows of one word or phrase.
#[derive(Clone, Copy, Default)]
pub(crate) struct Entry {
    pub(super) ending: Option<Class>,
    lists: u32,
}

static ENTRIES: LazyLock<HashMap<&[u8], Entry>> = LazyLock::new(|| {
    let mut entries = HashMap::<_, Entry>::default();
    for &(class, words) in ENDINGS {
        for word in words.split(' ') {
            let earlier = entries.entry(word.as_bytes()).or_default().ending.replace(class);
            debug_assert_eq!(earlier, None, "`{word}` has two classes");
        }
    }
    for &(list, words) in LISTS {
        words.split(' ').for_each(|word| entries.entry(word.as_bytes()).or_default().lists |= 1 << list as u32);
    }
    entries
});

impl Entry {
    /// The entry for `words` joined by `_`, in any case.
    pub(crate) fn of(words: &[&[u8]]) -> Self {
        let (mut key, mut length) = ([b'_'; 32], 0);
        for word in words {
            let Some(slot) = key.get_mut(length..length + word.len()) else { return Self::default() };
            slot.copy_from_slice(word);
            slot.make_ascii_lowercase();
            length += word.len() + 1;
        }
        ENTRIES.get(&key[..length.saturating_sub(1)]).copied().unwrap_or_default()
    }

    pub(crate) fn has(self, list: List) -> bool {
        self.lists >> list as u32 & 1 == 1
    }

    pub(crate) fn is_known(self) -> bool {
        self.ending.is_some() || self.lists != 0
    }
}

impl List {
    pub(crate) fn has(self, word: &[u8]) -> bool {
        Entry::of(&[word]).has(self)
    }
}

/// Every word and phrase, for the test that plants them all.
#[cfg(test)]
pub(crate) fn all() -> Vec<&'static str> {
    let lines = ENDINGS.iter().map(|(_, words)| words).chain(LISTS.iter().map(|(_, words)| words));
    let lines = lines.chain(EXACT.iter().map(|(_, words)| words));
    lines.flat_map(|words| words.split(' ')).chain(["name", "key", "token"]).collect()
}
