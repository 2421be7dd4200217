// The sentences that the API gives, by English text. `phrases.js` says how they are matched.
export default {
  "Did you mean '{name}'?": "是否想用“{name}”？",
  "The login has ended.": "登录已失效。",
  "Log in again.": "请重新登录。",
  "There is no source named '{name}'.": "没有名为“{name}”的来源。",
  "There is no tool named '{name}'.": "没有名为“{name}”的工具。",
};
