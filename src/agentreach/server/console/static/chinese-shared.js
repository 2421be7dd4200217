// The texts of the shared parts, by English text.
export default {
  "back end failed": "后端出错",
  "Cancel": "取消",
  "conflict": "冲突",
  "internal error": "内部错误",
  "invalid arguments": "参数无效",
  "no such tool": "工具不存在",
  "no valid key": "密钥无效",
  "not allowed": "无权限",
  "not found": "未找到",
  "Original text": "原文",
  "outcome unknown": "结果不明",
  "over a limit": "超出限额",
  "Reach gave a warning.": "Reach 给出了一条提示。",
  "timed out": "超时",
  "too large": "过大",
  "tool offline": "工具离线",
};
