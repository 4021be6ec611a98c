"""Every SDK runs in a fresh process against one loopback sink in another, which counts what
arrives. Events have 8 mixed properties unless a row says otherwise. pug-async keeps every default,
the spool on disk included. The peers keep theirs, except for a queue large enough to lose nothing;
Mixpanel uses its buffered consumer. A rate runs from the first call to the last acknowledgement,
and CPU is the whole process's over that time. Loop lag is how late a 1 ms sleep wakes. Each figure
is the median of three runs in which the SDKs take turns, except those for a million events and for
one a second.
"""
