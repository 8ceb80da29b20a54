"""The look of the trace page. Every rule is under `.ail`, so a notebook keeps its own."""

STYLE = """
.ail { font: 14px/1.5 system-ui, sans-serif; color: #1f2430; background: #fff; padding: 12px 16px;
  text-align: left }
.ail h3 { margin: 0; font-size: 17px } .ail h4 { margin: 16px 0 4px; font-size: 14px }
.ail p { margin: 2px 0; overflow-wrap: anywhere }
.ail a { color: #2b4fc0; text-decoration: none } .ail a:hover { text-decoration: underline }
.ail b { margin-right: 8px } .ail summary { cursor: pointer }
.ail .quiet, .ail .figures, .ail .what span { color: #5d6479 }
.ail .bad, .ail .bad > .what, .ail .bad > .what span { color: #b3362e }
.ail .setback, .ail .setback > .what, .ail .setback > .what span { color: #8f5a00 }
.ail .finding { display: grid; grid-template-columns: 64px minmax(0, 1fr); gap: 10px;
  padding: 2px 0; border-top: 1px solid #eef0f4; overflow-wrap: anywhere }
.ail .finding > :first-child { text-align: right; white-space: nowrap }
.ail .row { display: grid; grid-template-columns: minmax(0, 1fr) auto 20vw; gap: 12px;
  align-items: center; padding: 2px 0; border-top: 1px solid #eef0f4; list-style: none }
.ail .row::-webkit-details-marker { display: none } .ail .row:hover { background: #f6f7fa }
.ail .what { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.ail .what::before { content: ""; display: inline-block; width: 16px; color: #5d6479 }
.ail summary > .what::before { content: "\\25B8" }
.ail [open] > summary > .what::before { content: "\\25BE" }
.ail em { font-style: normal; font-size: 12px; margin-right: 8px; padding: 0 6px;
  border-radius: 8px; background: #fbe9e7 } .ail em.setback { background: #fdf1d8 }
.ail .figures { font-size: 12px; text-align: right }
.ail .track { position: relative; height: 10px; margin-right: 2px }
.ail .track i { position: absolute; height: 100%; min-width: 2px; border-radius: 2px;
  background: #c3c8d6 }
.ail .operation i { background: #8fa8ee } .ail .model i { background: #3b62d9 }
.ail .tool i, .ail .ui i, .ail .memory i { background: #1d9a6c }
.ail .bad i { background: #d9534a } .ail .setback i { background: #e0a030 }
.ail .body { margin-left: 5px; padding-left: 11px; border-left: 1px solid #dfe2ea;
  scroll-margin-top: 120px }
.ail details:has(> :target) > summary { background: #fff6cc }
.ail .text { display: grid; grid-template-columns: 84px minmax(0, 1fr); gap: 8px; margin: 4px 0;
  font-size: 12px; overflow-wrap: anywhere }
.ail .text > :first-child { color: #5d6479; text-align: right; padding-top: 4px }
.ail .text > p { padding: 4px 0 0 11px; margin: 0 }
.ail .text pre { margin: 0; padding: 4px 8px; background: #f6f7fa; color: #1f2430;
  border-left: 3px solid #c3c8d6; white-space: pre-wrap; font-size: 12px; max-height: 22em;
  overflow-y: auto }
.ail .text pre.output { border-color: #3b62d9 } .ail .text pre.error { border-color: #d9534a }
@media (max-width: 700px) { .ail .row { grid-template-columns: minmax(0, 1fr) auto }
  .ail .track { display: none } }
"""
