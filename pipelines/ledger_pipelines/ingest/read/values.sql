-- Turns the text of a cell into a value, or into null when it is not one.
--
-- DuckDB's own casts are too kind (they take `1_0`, `infinity`, `epoch` and the year 26), so each
-- macro admits a listed form first. The first branch of each is the form that programs write, and
-- the later ones cost nothing for rows that took it.

create or replace macro tidy(x) as
    nfc_normalize(regexp_replace(x, '^[\s\pZ\x00\x{feff}\x{200b}]+|[\s\pZ\x00\x{feff}\x{200b}]+$', '', 'g'));

create or replace macro is_absent(x) as x is null or regexp_full_match(
    x, '(?i)[\s\pZ\x00]*(na|n/a|#n/a|<na>|null|none|nil|nan|nat|\\N|-)?[\s\pZ\x00]*'
);

create or replace macro as_text(x) as nullif(x, '');

-- ASCII with nothing to trim. This is several times quicker than a pattern.
create or replace macro is_plain(x) as x >= '!' and strlen(x) = length(x) and x[-1] >= '!';

-- `NA` can be a real id, agent or task, so only a blank is missing here.
create or replace macro as_name(x) as
    case when is_plain(x) then x else nullif(tidy(x), '') end;

-- No word for a missing value is longer than four bytes, or ends in a digit.
create or replace macro as_label(x) as case
    when (strlen(x) > 4 or x[-1] between '0' and '9') and is_plain(x) then x
    when not is_absent(x) then tidy(x)
end;

create or replace macro as_number(x) as case
    when regexp_full_match(x, '\d+(\.\d+)?') then x::double
    when regexp_full_match(tidy(x), '[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?(\pZ*%)?')
        then try_cast(replace(regexp_replace(tidy(x), '\pZ*%', ''), ',', '.') as double)
end;

-- A softmax or a sum of floats overshoots by a hair.
create or replace macro is_within(number, top) as number between -1e-4 * top and top * 1.000100001e0;

create or replace macro has_control(x) as not regexp_full_match(x, '[^\x00-\x1f\x7f-\x{9f}]*');

create or replace macro is_bad_name(x, longest) as length(x) > longest or has_control(x);

-- Short JSON in plain ASCII with no escape cannot hold a bad name, and need not be parsed.
create or replace macro may_hold_bad_name(j, longest) as
    strlen(j) > longest or strlen(j) != length(j) or contains(j, '\') or contains(j, chr(127));

-- pandas writes 2 as 2.0 beside a blank.
create or replace macro as_question(x) as regexp_replace(as_name(x), '^(-?\d+)\.0$', '\1');

create or replace macro as_word(x) as lower(as_question(x));

-- What R, pandas, databases and spreadsheets write for a blank. `none` is too often a real answer.
create or replace macro is_blank(x) as
    coalesce(as_name(x) in ('NA', 'NaN', 'nan', 'NULL', 'null', '#N/A', '<NA>', '\N'), true);

-- A number without its currency, grouping and last zeros. First zeros stay, since 007 is a code.
create or replace macro as_amount(x) as list_transform([regexp_replace(x, '\pZ?\p{Sc}\pZ?', '')], lambda n:
    regexp_replace(case
        when regexp_full_match(n, '-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?') then replace(n, ',', '')
        when regexp_full_match(n, '-?\d+([.,]\d+)?') then replace(n, ',', '.')
    end, '(\.\d*[1-9])0+$|\.0+$', '\1')
)[1];

-- Whether an answer is its key in any notation. One side must show that both are numbers or flags.
create or replace macro agree(answer, truth) as list_transform([{'a': as_word(answer), 'b': as_word(truth)}], lambda p:
    coalesce(case
        when p.a = p.b then true
        when p.a in ('true', 'false') or p.b in ('true', 'false') then as_flag(p.a) = as_flag(p.b)
        when regexp_matches(p.a || ' ' || p.b, '^-?[\d.]+ | -?[\d.]+$')
            or nullif(regexp_extract(p.a, '\p{Sc}'), '') = regexp_extract(p.b, '\p{Sc}')
            then as_amount(p.a) = as_amount(p.b)
    end, false)
)[1];

-- least() and greatest() pass over a null, which would make a claim of an abstention.
create or replace macro as_points(claim, scale) as case when claim is not null
    then least(greatest(if(scale = 1, round(claim * 100, 12), claim), 0), 100)
end;

create or replace macro as_fraction(x) as case
    when regexp_full_match(x, '0(\.\d+)?|1(\.0+)?') then x::double
    when x is not null then list_transform(
        [as_number(x) / if(contains(x, '%'), 100, 1)],
        lambda n: case when is_within(n, 1) then least(greatest(round(n, 17), 0), 1) end
    )[1]
end;

create or replace macro as_scale(x) as
    case when regexp_full_match(x, '\s*(1|100)(\.0+)?\s*') then x::double::utinyint end;

create or replace macro as_flag(x) as case
    when x = 'true' or x = '1' then true
    when x = 'false' or x = '0' then false
    when regexp_full_match(tidy(x), '(?i)true|t|yes|y|1([.,]0+)?') then true
    when regexp_full_match(tidy(x), '(?i)false|f|no|n|0([.,]0+)?') then false
end;

-- 1 is right, 0 wrong and -1 void.
create or replace macro as_verdict(x) as case
    when x = 'true' or x = '1' then 1
    when x = 'false' or x = '0' then 0
    when as_flag(x) is not null then as_flag(x)::integer
    when regexp_full_match(tidy(x), '(?i)pass|passed|correct|right|success') then 1
    when regexp_full_match(tidy(x), '(?i)fail|failed|incorrect|wrong|failure') then 0
    when lower(tidy(x)) = 'void' then -1
end::tinyint;

-- JSON

create or replace macro is_json(x) as
    case when prefix(x, '{') or prefix(x, '[') then json_valid(x) else false end;

-- The JSON in a cell. pandas saves a dict or a list to CSV as Python prints it, and the Python
-- function `python_json` translates that.
create or replace macro as_json(x) as case
    when is_json(x) then x
    when prefix(x, '{') or prefix(x, '[') then nullif(python_json(x), 'null')
end;

create or replace macro nests_deeper(x, depth, balanced) as case
    when strlen(x) <= 2 * depth or not (prefix(x, '{') or prefix(x, '[')) then false
    when strlen(x) - strlen(replace(replace(x, '{', ''), '[', '')) <= depth then false
    else json_valid(x) and not regexp_full_match(
        regexp_replace(x, '(?s)"([^"\\]|\\.)*"|[^"\[\]{}]+', '', 'g'), balanced
    )
end;

create or replace macro signal_value(x) as case
    when regexp_full_match(x, '0\.\d+') then x
    when regexp_full_match(x, '(?i)true|false') then (lower(x) = 'true')::integer::varchar
    when is_absent(x) then 'null'
    else list_transform([as_number(x) / if(contains(x, '%'), 100, 1)], lambda n: case
        when n between -1e-9 and 1 + 1e-6 then least(greatest(round(n, 17), 0), 1)
        when isfinite(n) then n
    end)[1]::varchar
end;

create or replace macro all_or_null(opening, items, closing) as case
    when list_count(items) = len(items) then opening || array_to_string(items, ',') || closing
end;

create or replace macro json_pointer(key) as '/' || replace(replace(key, '~', '~0'), '/', '~1');

create or replace macro an_option(name, claim) as {'name': name, 'claim': claim};

-- The options of a list are called 0, 1, 2 and so on.
create or replace macro options_in(j) as list_transform([j], lambda whole: list_transform(
    if(prefix(whole, '['), range(json_array_length(whole)::bigint)::varchar[], json_keys(whole)),
    lambda k: an_option(k, whole ->> json_pointer(k))
))[1];

-- The first wins a tie. One that is no number wins outright, so that its row is quarantined.
create or replace macro likeliest(options) as list_sort(list_transform(
    list_filter(options, lambda o: not is_absent(o.claim)),
    lambda o, n: {'rank': -coalesce(as_number(o.claim), 1e308), 'place': n, 'option': o}
))[1].option;

create or replace macro as_signals(x) as case
    when regexp_full_match(
        x, '\{("[ !#-\[\]-~]+": ?(-?(0|[1-9]\d{0,15})(\.\d+)?|null), ?)*"[ !#-\[\]-~]+": ?(-?(0|[1-9]\d{0,15})(\.\d+)?|null)\}'
    ) then x
    when not is_absent(x) then list_transform([as_json(tidy(x))], lambda j: case
        when prefix(j, '{') then list_transform([list_transform(
            list_sort(list_distinct(json_keys(j))),
            lambda k: to_json(nfc_normalize(k)) || ':' || signal_value(j ->> json_pointer(k))
        )], lambda items: all_or_null('{', items, '}'))[1]
    end)[1]
end;

create or replace macro as_slices(x) as case
    when regexp_full_match(x, '\{("[\w.-]+": ?"[\w.-]+", ?)*"[\w.-]+": ?"[\w.-]+"\}') then x
    when x is not null then list_transform([as_json(tidy(x))], lambda j: case
        when prefix(j, '{') then '{' || coalesce(array_to_string(list_transform(
            list_sort(list_distinct(json_keys(j))),
            lambda k: to_json(nfc_normalize(k)) || ':' || to_json(as_name(j ->> json_pointer(k)))
        ), ','), '') || '}'
    end)[1]
end;

-- Tags typed into a cell are separated by commas, semicolons or bars.
create or replace macro as_tags(x) as case
    when regexp_full_match(x, '\[("[ !#-\[\]-~]+"(, ?"[ !#-\[\]-~]+")*)?\]') then x
    when is_absent(x) then null
    when not regexp_matches(x, '^\s*[\[{]') then to_json(list_filter(
        list_transform(regexp_split_to_array(x, '[,;|]'), lambda tag: tidy(tag)), lambda tag: tag != ''
    ))::varchar
    else list_transform([as_json(tidy(x))], lambda j: case
        when prefix(j, '[') and not list_has_any(json_type(j, '$[*]'), ['OBJECT', 'ARRAY'])
        then to_json(list_transform(
            list_filter(j ->> '$[*]', lambda tag: tag is not null), lambda tag: nfc_normalize(tag)
        ))::varchar
    end)[1]
end;

-- Times

create or replace macro in_utc(clock_time) as make_timestamptz(epoch_us(clock_time));

create or replace macro in_zone(clock_time, zone) as
    case when zone = 'UTC' then in_utc(clock_time) else timezone(zone, clock_time) end;

-- Seconds, milliseconds, microseconds or nanoseconds: no two give a time since 1973 alike.
create or replace macro from_epoch(n) as make_timestamptz(case
    when n < 1e8 then null
    when n < 1e11 then (n * 1000000)::bigint
    when n < 1e14 then (n * 1000)::bigint
    when n < 1e17 then n::bigint
    when n < 9e18 then n::bigint // 1000
end);

create or replace macro numeric_date(x) as regexp_extract(
    x, '^\W*(?:[a-zA-Z]{3,9},? )?(\d\d?)[-/.] ?(\d\d?)[-/.] ?(?:\d{4}|\d\d)(?:\D|$)', ['first', 'second']
);

-- What a date such as 01/02/2026 says about the order: 1 day first, 2 month first, 4 either.
create or replace macro order_clue(x) as list_transform([numeric_date(x)], lambda d: case
    when d.first = '' or d.first::integer = d.second::integer then 0
    when d.first::integer > 12 then if(d.second::integer > 12, 0, 1)
    when d.second::integer > 12 then 2
    else 4
end)[1];

-- Two-digit years are tried first, because %Y would take 26 for the year 26.
create or replace macro written_date(x, month_first) as case
    when regexp_matches(x, '^\d{4} ') then try_strptime(x, ['%Y %m %d', '%Y %b %d'])
    when not regexp_matches(x, ' (\d\d|\d{4})$') then null
    when month_first then try_strptime(x, ['%m %d %y', '%m %d %Y', '%d %b %y', '%d %b %Y', '%b %d %y', '%b %d %Y'])
    else try_strptime(x, ['%d %m %y', '%d %m %Y', '%d %b %y', '%d %b %Y', '%b %d %y', '%b %d %Y'])
end;

-- "Monday, January 5th, 2026" becomes "jan 5 2026".
create or replace macro date_words(x) as trim(regexp_replace(regexp_replace(regexp_replace(
    regexp_replace(x, '^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(at|of)\b', '', 'g'),
    '(\d)(?:st|nd|rd|th)\b', '\1'),
    '\b([a-z]{3})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)\b', '\1'),
    '[-/.,\s\pZ]+', ' ', 'g'));

create or replace macro time_parts(x) as regexp_extract(
    x,
    '^(.*?)(?:[t\s\pZ:_](\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?[\s\pZ]*(?:([ap])\.?m\.?)?\s*'
        || '((?:z|utc|gmt)?(?:\s*([+-])(\d\d?):?(\d\d)?(?: utc)?)?)(?: ?\[[a-z_/]+\]| \([a-z ]+\))?( \d{4})?)?$',
    ['date', 'hour', 'minute', 'second', 'fraction', 'half', 'marker', 'sign', 'hours', 'minutes', 'year']
);

create or replace macro digits(x) as coalesce(try_cast(x as bigint), 0);

create or replace macro clock_of(p) as case
    when digits(p.hour) <= if(p.half = '', 23, 12) and digits(p.minute) < 60 and digits(p.second) <= 60
    then to_microseconds(digits(rpad(p.fraction, 6, '0')) + 1000000 * (digits(p.second) + 60 * (
        digits(p.minute) + 60 * if(p.half = '', digits(p.hour), digits(p.hour) % 12 + if(p.half = 'p', 12, 0))
    )))
end;

create or replace macro offset_of(p) as case when digits(p.hours) <= 14 and digits(p.minutes) < 60
    then to_minutes(if(p.sign = '-', -1, 1) * (60 * digits(p.hours) + digits(p.minutes)))
end;

create or replace macro written_time(x, zone, month_first) as list_transform([time_parts(x)], lambda p:
    list_transform(
        [written_date(date_words(p.date || p.year), month_first) + clock_of(p)],
        lambda clock_time: if(p.marker = '', in_zone(clock_time, zone), in_utc(clock_time - offset_of(p)))
    )[1]
)[1];

create or replace macro as_time(x, zone, month_first) as case
    when x like '____-__-__T__:__:__Z' then in_utc(try_cast(x as timestamp))
    when regexp_full_match(x, '\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|\+00|\+00:00)')
        then in_utc(try_cast(x as timestamp))
    when regexp_full_match(x, '\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?)?')
        then in_zone(try_cast(x as timestamp), zone)
    when regexp_full_match(x, '\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?[+-](0\d|1[0-4]):[0-5]\d')
        then try_cast(x as timestamptz)
    when x is not null then list_transform([lower(trim(tidy(x), '"'''))], lambda t: case
        when regexp_full_match(t, '(19|20)\d{6}(t?\d{6}z?)?') then list_transform(
            [try_strptime(rpad(translate(t, 'tz', ''), 14, '0'), '%Y%m%d%H%M%S')],
            lambda clock_time: if(suffix(t, 'z'), in_utc(clock_time), in_zone(clock_time, zone))
        )[1]
        when regexp_full_match(t, '\d{9,19}([.,]\d+)?|\d\.\d{7,}e\+?\d\d?')
            then from_epoch(try_cast(replace(t, ',', '.') as decimal(28, 6)))
        -- A spreadsheet's day number, from the year 2000 to 2099.
        when regexp_full_match(t, '\d{5}([.,]\d+)?') then case when as_number(t) between 36526 and 73050
            then in_zone(timestamp '1899-12-30' + to_seconds(round(as_number(t) * 86400)), zone)
        end
        when strlen(t) < 100 then written_time(t, zone, month_first)
    end)[1]
end;

-- Zero and the far future are what programs write for "no time".
create or replace macro is_plausible_time(moment) as
    epoch_us(moment) between -2208988800000000 and 7258118400000000 and epoch_us(moment) != 0;

-- A cell as part of a row's identity: equal after a spreadsheet or pandas has saved the file again.
create or replace macro identity_text(x) as case
    when regexp_full_match(x, '-?\d+[.,]\d+([eE][+-]?\d\d?)?') then printf('%.12g', replace(x, ',', '.')::double)
    when not is_absent(x) then lower(as_name(x))
end;

create or replace macro identity_of_cells(names, cells) as md5(coalesce(
    array_to_string(list_transform(cells, lambda cell, n: names[n] || identity_text(cell)), chr(31)), ''
));

create or replace macro json_of_cell(x) as if(is_json(x), x, to_json(nullif(x, ''))::varchar);

-- A row's problem as the user reads it.
create or replace macro as_reason(problem, cell) as problem || coalesce(': ' || cell, '');

create or replace macro shown(x) as to_json(if(length(x) > 60, left(x, 60) || '…', x))::varchar;
