// What the names on the page stand for.

const LANGUAGE_NAMES = { en: "English", de: "German", fr: "French", es: "Spanish", it: "Italian" };

const numbered = (numbers, entry) => Object.fromEntries(numbers.map(entry));

const MEANINGS = {
  Size: {
    rps_doc_word_count: "Words, with punctuation removed.",
    rps_doc_num_sentences: "Sentences, cut at full stops, question marks and exclamation marks.",
    ccnet_length: "Characters, after CCNet removed lines that it had seen elsewhere.",
    ccnet_original_length: "Characters, before CCNet removed lines.",
    ccnet_nlines: "Lines, after CCNet removed those that it had seen elsewhere.",
    ccnet_original_nlines: "Lines, before CCNet removed any.",
  },
  "Model scores": {
    ccnet_perplexity: "Perplexity under a language model of Wikipedia. Lower is more like Wikipedia.",
    ccnet_language_score: "The language identifier's confidence.",
    ccnet_bucket: "The perplexity bucket: 0 is head, and 1 is middle.",
    rps_doc_ml_wikiref_score: "A classifier's score for resembling pages that Wikipedia cites. English only.",
    rps_doc_ml_palm_score: "A classifier's score for resembling Wikipedia, books or OpenWebText. English only.",
    rps_doc_ml_wikipedia_score: "A classifier's score for resembling Wikipedia. Not for English.",
    rps_doc_books_importance: "Log importance weight for books. Its size grows with the document's length.",
    rps_doc_openwebtext_importance: "Log importance weight for OpenWebText. Its size grows with length.",
    rps_doc_wikipedia_importance: "Log importance weight for Wikipedia. Its size grows with length.",
  },
  Words: {
    rps_doc_mean_word_length: "Characters in the average word.",
    rps_doc_frac_no_alph_words: "The share of tokens without an ASCII letter. Punctuation counts as tokens.",
    rps_doc_frac_all_caps_words: "The share of tokens in capitals.",
    rps_doc_frac_unique_words: "Distinct words as a share of all words.",
    rps_doc_unigram_entropy: "The entropy of the word frequencies, in nats.",
    rps_doc_stop_word_fraction: "The share of tokens that are stop words.",
    rps_doc_symbol_to_word_ratio: "Hash signs and ellipses for each token.",
    rps_doc_curly_bracket: "The share of characters that are braces, a sign of code.",
    rps_doc_lorem_ipsum: "How often “lorem ipsum” occurs, for each character.",
  },
  Repetition: {
    ...numbered([2, 3, 4], (n) => [
      `rps_doc_frac_chars_top_${n}gram`,
      `The share of characters in the commonest run of ${n} words. Overlaps can take it past 1.`,
    ]),
    ...numbered([5, 6, 7, 8, 9, 10], (n) => [
      `rps_doc_frac_chars_dupe_${n}grams`,
      `The share of characters in runs of ${n} words that occur more than once.`,
    ]),
  },
  Lines: {
    "mean(rps_lines_num_words)": "Words in the average line.",
    "mean(rps_lines_ending_with_terminal_punctution_mark)": "The share of lines that end as a sentence does.",
    rps_doc_frac_lines_end_with_ellipsis: "The share of lines that end in an ellipsis.",
    "mean(rps_lines_start_with_bulletpoint)": "The share of lines that start with a bullet.",
    "sum(rps_lines_start_with_bulletpoint) / ccnet_nlines": "Bullet lines for each line, as the Gopher recipes count.",
    "mean(rps_lines_javascript_counts)": "How often the average line says “javascript”.",
    "mean(rps_lines_numerical_chars_fraction)": "The share of digits in the average line.",
    "mean(rps_lines_uppercase_letter_fraction)": "The share of capitals in the average line.",
  },
  Blocklists: {
    rps_doc_ldnoobw_words: "Matches with a list of obscene words.",
    rps_doc_ut1_blacklist: "The id of the domain's categories on the UT1 blocklist. It is null for unlisted domains.",
  },
};

const MEANING_OF = new Map(Object.values(MEANINGS).flatMap(Object.entries));
const meaningOf = (term) => MEANING_OF.get(term) ?? "";

/** Without the prefixes that nearly every name has. */
const shortName = (term) => term.replace(/rps_doc_|rps_lines_/g, "");
